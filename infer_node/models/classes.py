"""From the labels that a user writes to a model's class ids."""

import difflib
from collections.abc import Iterable, Mapping

from common.errors import UsageError
from common.sanitize import redact

Classes = frozenset[int] | None
"""Class ids. None is all of them."""


def normalised(label: str) -> str:
    """Labels are compared without regard to case, and with _ for a space."""
    return " ".join(label.replace("_", " ").casefold().split())


def class_ids(labels: Mapping[int, str], classes: Iterable[str], model: str) -> Classes:
    """From labels or numbers, perhaps with commas between them. None, for all classes, if there are none."""
    known: dict[str, set[int]] = {}
    for class_id, label in labels.items():
        known.setdefault(normalised(label), set()).add(class_id)
    parts = (part for value in classes for part in ([value] if normalised(value) in known else value.split(",")))
    names = list(filter(None, map(normalised, parts)))
    if unknown := [name for name in names if name not in known and not (name.isdecimal() and len(name) < 10)]:
        nearest = dict.fromkeys(match for name in unknown[:5] for match in difflib.get_close_matches(name, known, 1, 0))
        advice = f"did you mean {' or '.join(nearest)}?" if known else "it has no labels: give --labels, or numbers"
        listed = " or ".join(repr(redact(name)) for name in unknown)
        raise UsageError(f"{model} has no class {listed:.200}: {advice}")
    return frozenset().union(*(known.get(name) or {int(name)} for name in names)) or None


def overlap(one: Classes, other: Classes) -> bool:
    return one is None or other is None or bool(one & other)
