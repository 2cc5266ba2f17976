"""Finds what a rule's `where` asks for that its camera's secondary models can never give."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from common.sanitize import redact
from framebus_tools.site.shapes import YES_OR_NO, Line, Zone
from infer_node.models.classes import Classes, normalised, overlap
from infer_node.models.classifiers.heads import Head


def never_given(shape: Zone | Line, labels: Mapping[int, str], heads: Sequence[tuple[Head, Classes]]) -> Iterator[str]:
    """`labels` are the detector's, and each head comes with the classes that it looks at."""
    counted = {number for number, label in labels.items() if shape.classes & {normalised(label), str(number)}}
    own = [head for head, classes in heads if overlap(classes, frozenset(counted) or None)]
    for name, wanted in shape.where.items():
        if not (giving := [head for head in own if name in map(normalised, head.names)]):
            names = _listed(each for head in own for each in head.names)
            advice = f"they give {names}" if names else "add one under `secondary`"
            yield f"asks for {_listed([name])}, which no secondary model gives its objects: {advice}"
        elif all(head.choices for head in giving):
            choices = [label for head in giving for label in head.choices or ()]
            if unknown := _unknown(wanted, set(map(normalised, choices))):
                yield f"asks for the {name} {_listed(unknown)}, but the labels are {_listed(choices)}"


def _unknown(wanted: frozenset[str], known: set[str]) -> list[str]:
    """`wanted` has each way to read what was written: with commas, whole and in parts; `true`, also as `yes`."""
    parts = {normalised(part) for label in wanted & known for part in label.split(",")}
    return sorted(each for each in wanted - known - parts if "," not in each and YES_OR_NO.get(each) not in known)


def _listed(words: Iterable[str]) -> str:
    return f"{redact(', '.join(dict.fromkeys(words))):.300}"
