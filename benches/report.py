"""The benchmark's table, in Markdown, and its chart."""

from pathlib import Path

from measure import Row, Sample

HEADER = "| Job | AIP | Against | Ratio | Target |\n|---|---|---|---|---|"
_PEERS = ("git", "jj", "restic")


def _shown(sample: Sample) -> str:
    seconds = sample.seconds
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{seconds < 0.01:d}f} ms"
    return time + (f", {sample.peak / 1e6:,.0f} MB" if sample.peak and seconds >= 0.5 else "")


def line(row: Row) -> str:
    own = row.samples["aip"]
    others = {name: sample for name, sample in row.samples.items() if name != "aip"}
    ratios = {name: own.seconds / sample.seconds for name, sample in others.items()}
    targets = [
        f"{name} {target}" + (" (missed)" if ratios[name] > target else "")
        for name, target in row.targets.items()
        if name in others
    ]
    against = [f"{name} {_shown(sample)}" for name, sample in others.items()]
    cells = [against, [f"{ratio:.2f}" for ratio in ratios.values()], targets]
    return f"| {row.job} | {_shown(own)} | " + " | ".join("; ".join(cell) for cell in cells) + " |"


def chart(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib import pyplot

    bars = []
    for row in rows:
        if peers := {name: s.seconds for name, s in row.samples.items() if name in _PEERS}:
            best = min(peers, key=peers.__getitem__)
            bars.append(
                (f"{row.job.replace('`', '')} ({best})", row.samples["aip"].seconds / peers[best])
            )
    labels, ratios = zip(*sorted(bars, key=lambda bar: -bar[1]), strict=True)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "aip", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.26 * len(bars)), layout="constrained")
    colours = [
        "#2a7f62" if ratio <= 0.5 else "#8fbf9f" if ratio <= 1 else "#c8553d" for ratio in ratios
    ]
    drawn = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(drawn, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(min(ratios) / 2, max(*ratios, 1) * 2), title=title)
    axes.set_xlabel("AIP's time over the best peer's; left of the dashed line is twice as fast")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(0.5, color="black", linewidth=0.8, linestyle="--")
    axes.margins(y=0.01)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
