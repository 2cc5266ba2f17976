"""Formats benchmark results as a table and as a chart."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    work: str
    case: str
    unit: str
    values: list[float]
    notes: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)


def interleaved(measures: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs every measure once in each round, so that drift in the machine's speed affects all alike."""
    found: dict[str, list[T]] = {name: [] for name in measures}
    for index in range(rounds):
        for name, measure in measures.items():
            click.echo(f"round {index + 1}: {name}", err=True)
            found[name].append(measure())
    return found


def table(rows: list[Row]) -> str:
    lines = ["| Work | Case | Median | Range | Notes |", "|---|---|---|---|---|"]
    for before, row in zip([None, *rows], rows, strict=False):
        spread = f"{_figure(min(row.values))} to {_figure(max(row.values))}" if len(row.values) > 1 else ""
        work = "" if before and before.work == row.work else row.work
        lines.append(f"| {work} | {row.case} | {_figure(row.median)} {row.unit} | {spread} | {row.notes} |")
    return "\n".join(lines)


def chart(rows: list[Row], path: Path) -> None:
    """A panel for each kind of work in which the peer takes part."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    works = list(dict.fromkeys(row.work for row in rows if row.case.startswith("peer")))
    panels = [[row for row in rows if row.work == work] for work in works]
    heights = [len(panel) + 1 for panel in panels]
    figure = Figure((8, 0.3 * sum(heights) + 0.2), layout="constrained")
    for axes, panel in zip(
        figure.subplots(len(panels), squeeze=False, height_ratios=heights).flat, panels, strict=True
    ):
        colours = ["#0b7285" if row.case.startswith("framebus") else "#adb5bd" for row in panel]
        spread = [[row.median - min(row.values) for row in panel], [max(row.values) - row.median for row in panel]]
        bars = axes.barh([row.case for row in panel], [row.median for row in panel], color=colours, xerr=spread)
        axes.bar_label(bars, [_figure(row.median) for row in panel], padding=4)
        axes.set_title(f"{panel[0].work} ({panel[0].unit})", loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xmargin=0.1, frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"
