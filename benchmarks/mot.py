"""MOTA and IDF1 of `framebus track` on MOTChallenge sequences."""

from pathlib import Path

import click

from testkit.mot import score


@click.command(help=__doc__)
@click.argument("sequences", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(sequences: tuple[Path, ...]) -> None:
    print("| Sequence | MOTA | IDF1 | False positives | Misses | Id switches |\n|---|---|---|---|---|---|")
    for sequence in sequences:
        mota, idf1, *counts = score(sequence).values()
        cells = sequence.name, f"{100 * mota:.1f}", f"{100 * idf1:.1f}", *(f"{count:.0f}" for count in counts)
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
