"""The error of line counts on PETS 2009 S2.L1, through `framebus run --track` and `framebus report`."""

import subprocess
import tempfile
from pathlib import Path

import click

from testkit import COMMAND, pets

_RATES = (10, 5, 2)


@click.command(help=f"{__doc__} DATA is the folder of test data.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("models", nargs=-1, required=True)
def main(data: Path, models: tuple[str, ...]) -> None:
    true = pets.true_crossings(data / pets.TRACKS)
    print(f"| Frames a second | {' | '.join(Path(model).stem for model in models)} |\n|---{'|---' * len(models)}|")
    for rate in _RATES:
        counts = (_count(data / pets.CLIP, model, rate) for model in models)
        cells = (f"{pets.error(each, true):.1%} ({each.total()} of {true.total()})" for each in counts)
        print(f"| {rate} | {' | '.join(cells)} |", flush=True)


def _count(clip: Path, model: str, rate: int) -> pets.Crossings:
    with tempfile.TemporaryDirectory() as state:
        site = pets.write_site(Path(state, "site.yaml"), clip)
        options = "-c", str(site), "-m", model, "--fps", str(rate), "--format", "none"
        subprocess.run([*COMMAND, "run", *options, "--track", "--state", state], check=True)
        return pets.reported(Path(state))


if __name__ == "__main__":
    main()
