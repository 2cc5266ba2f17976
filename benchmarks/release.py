"""Compares this checkout with another install of framebus, side by side in one run."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import openvino as ov

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import framebus, watch_in_turns
from benchmarks.rows import Row, answered, table
from testkit import COMMAND, synthetic

_CHANNELS = 4


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, dir_okay=False))
@click.option("--data", default="../shared/data", envvar="TEST_DATA", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=5.0, show_default=True)
@click.option("--rounds", default=7, show_default=True)
def main(other: str, data: Path, seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = BenchmarkConfig(data.absolute(), Path(), Path(folder), seconds, rounds)
        ov.save_model(synthetic.null_model(), nothing := config.folder / "nothing.xml")
        works = {
            f"{_CHANNELS} × 360p": ("360p", "-m", config.model()),
            f"{_CHANNELS} × 1080p": ("1080p", "-m", config.model()),
            "A model that does nothing, 64×64, batch 16": ("64", "-m", str(nothing), "-bs", "16"),
        }
        rows: list[Row] = []
        for work, (size, *options) in works.items():
            rows += _compare(config, work, framebus([config.clip(size, 20)] * _CHANNELS, *options, "--loop"), other)
    print(table(rows))


def _compare(config: BenchmarkConfig, work: str, ours: list[str], other: str) -> Iterator[Row]:
    commands = {"the other": ([other, *ours[len(COMMAND) :]], _CHANNELS), "this checkout": (ours, _CHANNELS)}
    found = yield from answered(work, watch_in_turns(commands, config.seconds, config.rounds))
    if len(found) < len(commands):
        return
    theirs, rates = ([period.rate for period in periods] for periods in found.values())
    ratios = [rate / before for rate, before in zip(rates, theirs, strict=True)]
    note = f"{statistics.median(ratios):.3f}× the other, and {min(ratios):.3f} to {max(ratios):.3f} by round"
    yield Row(work, "the other", "frames/s", theirs)
    yield Row(work, "this checkout", "frames/s", rates, note)


if __name__ == "__main__":
    main()
