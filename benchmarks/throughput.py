"""Frames a second through `framebus run`, against the ceiling and against other settings, interleaved in one run."""

import multiprocessing
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from benchmarks import ceiling, footage, pipeline


@click.command(help=__doc__)
@click.option("--clip", required=True, type=click.Path(exists=True, path_type=Path), help="Any real footage.")
@click.option("--model", required=True)
@click.option("--device", default="CPU", show_default=True)
@click.option("--size", default="360p", type=click.Choice(list(footage.SIZES)), show_default=True)
@click.option("--channels", default=4, show_default=True)
@click.option("--options", "variants", multiple=True, default=[""], help="Options for one row of framebus.")
@click.option("--ceiling", "shapes", multiple=True, default=["1x2", "2x2"], help="BATCHxSTREAMS for one ceiling.")
@click.option("--seconds", default=8.0, show_default=True)
@click.option("--rounds", default=3, show_default=True)
def main(
    clip: Path,
    model: str,
    device: str,
    size: str,
    channels: int,
    variants: tuple[str, ...],
    shapes: tuple[str, ...],
    seconds: float,
    rounds: int,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        clip = footage.make_clip(clip, size, 250, Path(folder))
        rows: dict[str, Callable[[], float]] = {}
        for shape in shapes:
            batch, streams = map(int, shape.split("x"))
            name = f"ceiling, batch {batch}, {streams} streams"
            rows[name] = partial(_apart, ceiling.measure, clip, channels, model, device, batch, streams, seconds)
        for variant in variants:
            options = ["-m", model, "--device", device, *variant.split()]
            rows[f"framebus {variant}".strip()] = partial(pipeline.measure, clip, channels, options, seconds)
        rates: dict[str, list[float]] = {name: [] for name in rows}
        for _ in range(rounds):
            for name, measure in rows.items():
                rates[name].append(measure())
                click.echo(f"{name}: {rates[name][-1]:.0f}", err=True)

    best = max(statistics.median(values) for name, values in rates.items() if name.startswith("ceiling"))
    print(f"| {channels} × {size} on {device} | Frames/s, median | Range | Of the best ceiling |\n|---|---|---|---|")
    for name, values in rates.items():
        median = statistics.median(values)
        print(f"| {name} | {median:.0f} | {min(values):.0f} to {max(values):.0f} | {median / best:.0%} |")


def _apart(measure: Callable[..., float], *arguments: object) -> float:
    """In a process of its own, so that no thread, GPU context or change to the environment outlasts it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure, *arguments).result()


if __name__ == "__main__":
    main()
