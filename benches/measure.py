"""Runs rivals in turn, and keeps each one's median time and peak memory."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Argv = Sequence[str | Path]


class Sample(NamedTuple):
    seconds: float
    peak: int | None = None


@dataclass
class Row:
    """`targets` are the highest wanted ratios of one of AIP's times to another rival's."""

    job: str
    samples: dict[str, Sample]
    targets: dict[tuple[str, str], float] = field(default_factory=dict)

    def aiming(self, own: str = "aip", **targets: float) -> Row:
        self.targets |= {(own, other): target for other, target in targets.items()}
        return self

    def ratio(self, own: str, other: str) -> float:
        return self.samples[own].seconds / self.samples[other].seconds

    @property
    def missed(self) -> list[tuple[str, str]]:
        run = ((pair, target) for pair, target in self.targets.items() if pair[1] in self.samples)
        return [pair for pair, target in run if self.ratio(*pair) > target]


class Stopwatch:
    def __init__(self, scratch: Path, environment: dict[str, str]) -> None:
        self._environment, self._log = environment, scratch / "output.log"
        self._spawner = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("spawner.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, directory: Path, *commands: Argv, stdin: Path | str = os.devnull) -> Sample:
        """The time of whole processes, one after another."""
        assert self._spawner.stdin and self._spawner.stdout
        request = [directory, commands, self._environment, self._log, stdin]
        print(json.dumps(request, default=str), file=self._spawner.stdin, flush=True)
        seconds, peak, status = json.loads(self._spawner.stdout.readline())
        if status:
            sys.exit(f"{commands} failed in {directory}:\n{self.output()[-2000:]}")
        return Sample(seconds, peak)

    def output(self) -> str:
        """What the last command printed."""
        return self._log.read_text(errors="surrogateescape")


def call(function: Callable[[], object]) -> Sample:
    started = time.perf_counter()
    function()
    return Sample(time.perf_counter() - started)


def alternate(
    rivals: dict[str, Callable[[], Sample]], runs: int, *, heavy: bool
) -> dict[str, Sample]:
    """Each round starts with a different rival. Light jobs get a round to warm up; between the
    runs of a heavy one the disk catches up, so that nobody pays for another's writes."""
    names = list(rivals)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    os.sync()
    for number in range(0 if heavy else -1, runs):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            sample = rivals[name]()
            samples[name] += [sample] if number >= 0 else []
            if heavy:
                os.sync()
    return {
        name: Sample(
            statistics.median(s.seconds for s in taken), max(s.peak or 0 for s in taken) or None
        )
        for name, taken in samples.items()
    }
