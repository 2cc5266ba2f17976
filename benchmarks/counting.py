"""The tracker's line counts and ids on PETS 2009 S2.L1, through `framebus run --track` and `framebus report`."""

import subprocess
import tempfile
from pathlib import Path

import click

import framebus
from testkit import COMMAND, mot, pets

_RATES = (10, 5, 2)
_HELD_OUT = 398  # the use of embeddings was tuned on the frames before this one
_TITLES = "Model", "Frames a second", "Embeddings", "IDF1", "IDF1, second half", "MOTA", "Id switches", "Count error"


@click.command(help=f"{__doc__} DATA is the folder of test data.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("models", nargs=-1, required=True)
@click.option("--embedder", metavar="MODEL", help="Also run with this re-identification model.")
def main(data: Path, models: tuple[str, ...], embedder: str | None) -> None:
    print(f"| {' | '.join(_TITLES)} |\n{'|---' * len(_TITLES)}|")
    for model in models:
        for rate in _RATES:
            for secondary in ([], ["--secondary", f"{embedder}:person"])[: 2 if embedder else 1]:
                frames, counted = _run(data / pets.CLIP, "-m", model, "--fps", str(rate), *secondary)
                cells = Path(model).stem, str(rate), "yes" if secondary else "no", *figures(data, frames, counted)
                print(f"| {' | '.join(cells)} |", flush=True)


def figures(data: Path, frames: list[framebus.Frame], counted: pets.Crossings) -> list[str]:
    true, boxes = pets.true_crossings(data / pets.TRACKS), pets.true_boxes(data / pets.TRACKS)
    whole, late = (mot.compare([each for each in frames if each.frame >= first], boxes) for first in (0, _HELD_OUT))
    shares = (f"{100 * share:.1f}" for share in (whole["idf1"], late["idf1"], whole["mota"]))
    return [*shares, f"{whole['num_switches']:.0f}", f"{pets.error(counted, true):.1%}"]


def _run(clip: Path, *options: str) -> tuple[list[framebus.Frame], pets.Crossings]:
    with tempfile.TemporaryDirectory() as state:
        site, results = pets.write_site(Path(state, "site.yaml"), clip), Path(state, "tracked.jsonl")
        with results.open("wb") as file:
            words = "run", "-c", str(site), *options, "--format", "jsonl", "--track", "--state", state
            subprocess.run([*COMMAND, *words], stdout=file, check=True)
        return list(framebus.read(results)), pets.reported(Path(state))


if __name__ == "__main__":
    main()
