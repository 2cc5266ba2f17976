"""MOTA of `framebus track` on MOTChallenge sequences."""

from pathlib import Path

import click

from testkit.mot import score


@click.command(help=__doc__)
@click.argument("sequences", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(sequences: tuple[Path, ...]) -> None:
    print("| Sequence | MOTA | False positives | Misses | Id switches |\n|---|---|---|---|---|")
    for sequence in sequences:
        mota, *counts = score(sequence).values()
        print(f"| {sequence.name} | {100 * mota:.1f} | {' | '.join(f'{count:.0f}' for count in counts)} |")


if __name__ == "__main__":
    main()
