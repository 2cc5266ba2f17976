"""Compares framebus with the peer (InferencePipeline) and the ceiling. With no NAMES, runs all but gpu."""

import os
import re
import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.config import BenchmarkConfig
from benchmarks.rows import chart, table

# Each benchmark's module, which is imported only when the benchmark runs.
BENCHMARKS = {
    "memory": "memory",
    "throughput": "files",
    "overhead": "files",
    "latency": "live",
    "overload": "live",
    "capacity": "live",
    "gpu": "files",
}


@click.command(help=__doc__)
@click.option("--data", default="../shared/data", envvar="TEST_DATA", type=click.Path(exists=True, path_type=Path))
@click.option("--peer", default=".peer/bin/python", type=click.Path(path_type=Path), help="A Python with streamvision.")
@click.option("--seconds", default=5.0, show_default=True)
@click.option("--rounds", default=5, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="A folder in which to keep the clips for the next run.")
@click.option("--write", type=click.Path(path_type=Path), help="Write the table to this .md, with a chart beside it.")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(
    data: Path, peer: Path, seconds: float, rounds: int, keep: Path | None, write: Path | None, names: tuple[str, ...]
) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (keep or Path(temporary)).absolute()).mkdir(exist_ok=True)
        config, rows = BenchmarkConfig(data.absolute(), peer.absolute(), folder, seconds, rounds), []
        for name in names or list(BENCHMARKS)[:-1]:
            found = list(getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(config))
            print(table(found), flush=True)
            rows += found
    if write:
        import openvino as ov

        devices = [ov.Core().get_property(name, "FULL_DEVICE_NAME") for name in ("CPU", "GPU")[: 1 + ("gpu" in names)]]
        hardware = re.sub(r" +", " ", " and ".join(devices).strip())
        command = " ".join(["python -m benchmarks", *names, f"--seconds {seconds:g} --rounds {rounds}"])
        chart(rows, picture := write.with_suffix(".svg"))
        write.write_text(
            f"# {hardware}, {len(os.sched_getaffinity(0))} cores\n\n"
            f"Written by `{command}`, on OpenVINO {ov.get_version().partition('-')[0]}. "
            f"[Performance](../performance.md) has the method.\n\n"
            f"![A chart of the table]({picture.name})\n\n{table(rows)}\n"
        )


if __name__ == "__main__":
    main()
