"""Formats benchmark results as a table and as a chart."""

import statistics
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click

T = TypeVar("T")

HEADER = "| Work | Case | Median | Range | Notes |\n|---|---|---|---|---|"


class NoAnswer(Exception):
    """A contender crashed or stayed silent. That costs its row, and the run goes on."""


@dataclass(frozen=True)
class Row:
    """A row with no `values` is one that had no answer, and `notes` says why."""

    work: str
    case: str
    unit: str
    values: list[float]
    notes: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)


def unanswered(work: str, case: str, error: Exception) -> Row:
    return Row(work, case, "", [], " ".join(str(error).split()).replace("|", "\\|"))


def answered(work: str, found: Mapping[str, T | NoAnswer]) -> Generator[Row, None, dict[str, T]]:
    """Yields a row for each contender that gave no answer, and returns the others."""
    yield from (unanswered(work, name, each) for name, each in found.items() if isinstance(each, NoAnswer))
    return {name: each for name, each in found.items() if not isinstance(each, NoAnswer)}


def interleaved(measures: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T] | NoAnswer]:
    """Runs every measure once in each round, so that drift in the machine's speed affects all alike."""
    found: dict[str, list[T]] = {name: [] for name in measures}
    failures: dict[str, NoAnswer] = {}
    for index in range(rounds):
        for name, measure in measures.items():
            if name not in failures:
                click.echo(f"round {index + 1}: {name}", err=True)
                try:
                    found[name].append(measure())
                except NoAnswer as error:
                    failures[name] = error
    return {name: failures.get(name) or values for name, values in found.items()}


def table(rows: list[Row]) -> str:
    return "\n".join([HEADER, *map(line, rows, [None, *rows])])


def line(row: Row, before: Row | None) -> str:
    median = f"{_figure(row.median)} {row.unit}" if row.values else "no answer"
    spread = f"{_figure(min(row.values))} to {_figure(max(row.values))}" if len(row.values) > 1 else ""
    work = "" if before and before.work == row.work else row.work
    return f"| {work} | {row.case} | {median} | {spread} | {row.notes} |"


def chart(rows: list[Row], path: Path) -> bool:
    """A panel for each kind of work in which the peer takes part. Returns whether there was any."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.values]
    if not (works := list(dict.fromkeys(row.work for row in rows if row.case.startswith("peer")))):
        return False
    panels = [[row for row in rows if row.work == work] for work in works]
    heights = [len(panel) + 1 for panel in panels]
    figure = Figure((9, 0.3 * sum(heights) + 0.2), layout="constrained")
    for axes, panel in zip(
        figure.subplots(len(panels), squeeze=False, height_ratios=heights).flat, panels, strict=True
    ):
        colours = ["#0b7285" if row.case.startswith("framebus") else "#adb5bd" for row in panel]
        spread = [[row.median - min(row.values) for row in panel], [max(row.values) - row.median for row in panel]]
        names = [row.case.replace("`", "") for row in panel]
        bars = axes.barh(names, [row.median for row in panel], color=colours, xerr=spread)
        axes.bar_label(bars, [_figure(row.median) for row in panel], padding=4)
        axes.set_title(f"{panel[0].work} ({panel[0].unit})", loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xmargin=0.1, frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
    return True


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value, 0) else f"{value:.1f}"
