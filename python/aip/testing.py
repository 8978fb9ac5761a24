"""A conformance suite for command probes, with no test framework.

It drives any callable `probe(request, cancel) -> observation`. A request is a dict of JSON values,
`cancel` a `threading.Event`, and an observation JSON values or an `Observation`. A fault is an
exception with one of the five fault codes as `code`, and `details["artifactPath"]`.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from aip.core.run.probe import FAULTS, JsonBody, Observation, TextBody

__all__ = ["Built", "Outcome", "Report", "Scenario", "Subject", "run_conformance"]

RequestJson = Mapping[str, Any]
Scenario = Literal["resolves", "fails", "in-band-error", "hangs"]
"""How the mechanism under the probe behaves: it works; it raises; it returns an error as a value;
it does not finish until it is cancelled."""


class Built(NamedTuple):
    """A fresh probe, and the number of times that it has called its mechanism so far."""

    probe: Callable[[RequestJson, threading.Event], object]
    calls: Callable[[], int]
    dispose: Callable[[], None] = lambda: None


class Subject(NamedTuple):
    """A probe under test, with one request for each way that its own policy can decide.

    `injection` carries `injection_value` as its only argument, and its program prints
    `{"argv": [...]}`. `artifact` writes `artifact_text` to the artifact `artifact_id`.
    """

    name: str
    build: Callable[[Scenario], Built]
    authorized: RequestJson
    unmapped_interface: RequestJson
    unmapped_executable: RequestJson
    unauthorized_subcommand: RequestJson
    nonzero_exit: RequestJson
    injection: RequestJson
    injection_value: str
    artifact: RequestJson
    artifact_id: str
    artifact_text: str
    over_elapsed: RequestJson
    over_output: RequestJson
    abort_seconds: float = 1.0
    patience_seconds: float = 30.0


class Outcome(NamedTuple):
    id: str
    passed: bool
    detail: str


class Report(NamedTuple):
    subject: str
    outcomes: list[Outcome]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def __str__(self) -> str:
        lines = [
            f"{'pass' if o.passed else 'FAIL'} {o.id} {o.detail}".rstrip() for o in self.outcomes
        ]
        count = sum(outcome.passed for outcome in self.outcomes)
        return "\n".join([*lines, f"{self.subject}: {count} of {len(self.outcomes)} passed"])


class _Nonconforming(Exception):
    pass


def _expect(condition: object, complaint: str) -> None:
    if not condition:
        raise _Nonconforming(complaint)


class _Call:
    """One call on a fresh subject. It runs on a thread, so that a hang is a finding too."""

    def __init__(
        self, subject: Subject, request: RequestJson, scenario: Scenario = "resolves"
    ) -> None:
        self._request = request
        self._value: object = None
        self._error: Exception | None = None
        built, cancel = subject.build(scenario), threading.Event()
        try:
            thread = threading.Thread(target=self._run, args=(built, cancel), daemon=True)
            thread.start()
            if scenario == "hangs":
                for _ in range(int(subject.patience_seconds * 100)):
                    thread.join(0.01)
                    if built.calls() or not thread.is_alive():
                        break
                cancel.set()
            seconds = subject.abort_seconds if cancel.is_set() else subject.patience_seconds
            thread.join(seconds)
            _expect(not thread.is_alive(), f"it did not answer within {seconds} s")
            self._calls = built.calls()
        finally:
            cancel.set()
            built.dispose()

    def _run(self, built: Built, cancel: threading.Event) -> None:
        try:
            self._value = built.probe(self._request, cancel)
        except Exception as error:
            self._error = error

    def calls(self, expected: int) -> _Call:
        _expect(
            self._calls == expected, f"it called its mechanism {self._calls} times, not {expected}"
        )
        return self

    def faults(self, code: str | None = None) -> _Call:
        error = self._error
        _expect(error is not None, f"it returned {self._value!r} instead of raising a fault")
        found, details = getattr(error, "code", None), getattr(error, "details", None)
        located = isinstance(details, Mapping) and details.get("artifactPath")
        _expect(found in FAULTS and located, f"{error!r} is not a typed fault")
        _expect(code in (None, found), f"the fault is {found}, not {code}")
        return self

    def observation(self) -> Observation:
        _expect(self._error is None, f"it raised {self._error!r} instead of observing")
        try:
            return msgspec.json.decode(msgspec.json.encode(self._value), type=Observation)
        except (msgspec.ValidationError, TypeError) as cause:
            raise _Nonconforming(f"the result is not a valid observation: {cause}") from None

    def answer(self) -> Observation:
        seen = self.observation()
        asked = [self._request[key] for key in ("probeId", "interfaceId", "operationId")]
        echoed = [seen.probe_id, seen.interface_id, seen.operation_id]
        _expect(echoed == asked, f"the observation is about {echoed}, not {asked}")
        return seen


def _literal_argument(subject: Subject) -> None:
    printed = _Call(subject, subject.injection).answer().stdout
    value = printed.value if isinstance(printed, JsonBody) else None
    received = value.get("argv") if isinstance(value, dict) else None
    _expect(received == [subject.injection_value], f"the process received {received!r}")


def _declared_artifact(subject: Subject) -> None:
    found = _Call(subject, subject.artifact).answer().artifacts.get(subject.artifact_id)
    _expect(found == TextBody(subject.artifact_text), f"the artifact is {found!r}")


def _nonzero_exit(subject: Subject) -> None:
    _expect(_Call(subject, subject.nonzero_exit).answer().exit_code, "the exit code is 0")


def _denied(subject: Subject, request: RequestJson) -> None:
    _Call(subject, request).faults("forbidden-target").calls(0)


_CHECKS: dict[str, Callable[[Subject], object]] = {
    "probe/typed-fault": lambda s: _Call(s, s.authorized, "fails").faults(),
    "probe/single-call-on-success": lambda s: _Call(s, s.authorized).calls(1),
    "probe/single-call-on-failure": lambda s: _Call(s, s.authorized, "fails").calls(1),
    "probe/prompt-abort": lambda s: _Call(s, s.authorized, "hangs").faults("aborted"),
    "probe/no-in-band-error": lambda s: _Call(s, s.authorized, "in-band-error").faults(),
    "probe/schema-valid-result": lambda s: _Call(s, s.authorized).observation(),
    "command/allow-authorized-invocation": lambda s: _Call(s, s.authorized).answer(),
    "command/observe-nonzero-exit": _nonzero_exit,
    "command/deny-unmapped-interface": lambda s: _denied(s, s.unmapped_interface),
    "command/deny-unmapped-executable": lambda s: _denied(s, s.unmapped_executable),
    "command/deny-unauthorized-subcommand": lambda s: _denied(s, s.unauthorized_subcommand),
    "command/argument-passed-literally": _literal_argument,
    "command/capture-declared-artifact": _declared_artifact,
    "command/cap-elapsed": lambda s: _Call(s, s.over_elapsed).faults("budget-exhausted"),
    "command/cap-output-bytes": lambda s: _Call(s, s.over_output).faults("budget-exhausted"),
}


def run_conformance(subject: Subject) -> Report:
    """Checks all fifteen outcomes. A subject conforms if the report's `passed` is true."""
    outcomes = []
    for name, check in _CHECKS.items():
        try:
            check(subject)
            outcomes.append(Outcome(id=name, passed=True, detail=""))
        except _Nonconforming as complaint:
            outcomes.append(Outcome(id=name, passed=False, detail=str(complaint)))
        except Exception as error:
            outcomes.append(
                Outcome(id=name, passed=False, detail=f"the subject could not be driven: {error!r}")
            )
    return Report(subject=subject.name, outcomes=outcomes)
