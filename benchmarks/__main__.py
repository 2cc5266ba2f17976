"""Compares framebus with the peer (InferencePipeline) and the ceiling. With no NAMES, runs those before gpu."""

import tempfile
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import click

from benchmarks.config import BenchmarkConfig
from benchmarks.page import machine, write_section
from benchmarks.rows import HEADER, Row, line, unanswered

# Each benchmark's module, which is imported only when the benchmark runs. From gpu on, they need a big machine.
# They run in this order, so that memory is measured before this process shares any library with the pipeline.
BENCHMARKS = {
    "memory": "memory",
    "short_files": "startup",
    "startup": "startup",
    "throughput": "files",
    "overhead": "files",
    "crops": "secondary",
    "latency": "live",
    "overload": "live",
    "cameras": "cameras",
    "busy": "cameras",
    "arrivals": "cameras",
    "recordings": "recordings",
    "capacity": "capacity",
    "gpu": "nvidia",
    "chain": "secondary",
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
@click.option("--write", type=click.Path(path_type=Path), help="Replace each benchmark's section of this .md page.")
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
        for name in sorted(names or _DEFAULT, key=list(BENCHMARKS).index):
            first = len(rows)
            for row in _run(name, config):
                click.echo(line(row, rows[-1] if rows else None))
                rows.append(row)
            if write:
                command = f"python -m benchmarks {name} --seconds {seconds:g} --rounds {rounds} --cycles {cycles}"
                title = machine(["CPU"] if name in _DEFAULT else ["CPU", "GPU"])
                write_section(write, title, name, command, rows[first:])
    if failed := sum(not row.values for row in rows):
        raise click.ClickException(f"{failed} of {len(rows)} rows have no answer")


def _run(name: str, config: BenchmarkConfig) -> Iterator[Row]:
    """A benchmark that fails keeps the rows that it has given, and the next one runs."""
    try:
        yield from getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(config)
    except Exception as error:
        traceback.print_exc()
        yield unanswered(f"`{name}`", "", error)


if __name__ == "__main__":
    main()
