"""Compares framebus with the peer (InferencePipeline) and the ceiling. With no NAMES, runs those before gpu."""

import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import click

from benchmarks.config import BenchmarkConfig
from benchmarks.rows import HEADER, Row, chart, line, table, unanswered

# Each benchmark's module, which is imported only when the benchmark runs. From gpu on, they need a big machine.
BENCHMARKS = {
    "memory": "memory",
    "short_files": "startup",
    "startup": "startup",
    "throughput": "files",
    "overhead": "files",
    "latency": "live",
    "overload": "live",
    "gpu": "nvidia",
    "scale": "scale",
}
_DEFAULT = list(BENCHMARKS)[: list(BENCHMARKS).index("gpu")]


@click.command(help=__doc__)
@click.option("--data", default="../shared/data", envvar="TEST_DATA", type=click.Path(exists=True, path_type=Path))
@click.option("--peer", default=".peer/bin/python", type=click.Path(path_type=Path), help="A Python with streamvision.")
@click.option("--seconds", default=5.0, show_default=True)
@click.option("--rounds", default=5, show_default=True)
@click.option("--cycles", default=1, show_default=True, help="How often a real camera plays its footage through.")
@click.option("--keep", type=click.Path(path_type=Path), help="A folder in which to keep the clips for the next run.")
@click.option("--write", type=click.Path(path_type=Path), help="Write the table to this .md, with a chart beside it.")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(
    data: Path,
    peer: Path,
    seconds: float,
    rounds: int,
    cycles: int,
    keep: Path | None,
    write: Path | None,
    names: tuple[str, ...],
) -> None:
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (keep or Path(temporary)).absolute()).mkdir(exist_ok=True)
        config = BenchmarkConfig(data.absolute(), peer.absolute(), folder, seconds, rounds, cycles)
        click.echo(HEADER)
        for name in names or _DEFAULT:
            for row in _run(name, config):
                click.echo(line(row, rows[-1] if rows else None))
                rows.append(row)
    if write:
        _write(write, rows, names, config)
    if failed := sum(not row.values for row in rows):
        raise click.ClickException(f"{failed} of {len(rows)} rows have no answer")


def _run(name: str, config: BenchmarkConfig) -> Iterator[Row]:
    """A benchmark that fails keeps the rows that it has given, and the next one runs."""
    try:
        yield from getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(config)
    except Exception as error:
        traceback.print_exc()
        yield unanswered(f"`{name}`", "", error)


def _write(page: Path, rows: list[Row], names: tuple[str, ...], config: BenchmarkConfig) -> None:
    import openvino as ov

    core = ov.Core()
    used = ["CPU", "GPU"] if set(names) - set(_DEFAULT) else ["CPU"]
    devices = [core.get_property(name, "FULL_DEVICE_NAME") for name in used if name in core.available_devices]
    hardware = re.sub(r" +", " ", " and ".join(devices).strip())
    options = f"--seconds {config.seconds:g} --rounds {config.rounds} --cycles {config.cycles}"
    picture = page.with_suffix(".svg")
    figure = f"![A chart of the table]({picture.name})\n\n" if chart(rows, picture) else ""
    page.write_text(
        f"# {hardware}, {len(os.sched_getaffinity(0))} cores\n\n"
        f"Written by `{' '.join(['python -m benchmarks', *names, options])}`, "
        f"on OpenVINO {ov.get_version().partition('-')[0]}. "
        f"[Performance](../performance.md) has the method.\n\n{figure}{table(rows)}\n"
    )


if __name__ == "__main__":
    main()
