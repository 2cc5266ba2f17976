"""A secondary model's labels: one list, or a list for each output."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from common.errors import UsageError
from common.sanitize import printable
from common.text import read_text
from infer_node.models.files.labels import labels_in, read_data, read_labels

_DATA_FILES = (".json", ".yaml", ".yml")


@dataclass(frozen=True)
class Labels:
    """`plain` ones are for whichever output has as many values. `origin` is for errors."""

    origin: str = ""
    plain: list[str] = field(default_factory=list)
    by_output: Mapping[str, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.plain or self.by_output)


def read_head_labels(path: Path) -> Labels:
    data = read_data(path) if path.suffix.lower() in _DATA_FILES else None
    if isinstance(data, dict) and not labels_in(data):
        by_output = {str(output): in_order(labels_in(labels), str(path)) for output, labels in data.items()}
        if not by_output or not all(by_output.values()):
            raise UsageError(f"{path} must hold a list of labels, or such a list under the name of each output")
        return Labels(str(path), by_output=by_output)
    return Labels(str(path), in_order(read_labels(path), str(path)))


def read_alphabet(path: Path) -> Labels:
    """Text has a character on each line, or all on one. A line may hold a space."""
    if path.suffix.lower() in _DATA_FILES:
        return read_head_labels(path)
    lines = re.split(r"\r\n?|\n", read_text(str(path)).rstrip("\r\n"))  # `splitlines` also splits at some characters
    characters = list(lines[0]) if len(lines) == 1 else lines
    if not characters:
        raise UsageError(f"{path} holds no alphabet: write a character on each line")
    return Labels(str(path), in_order(labels_in([each.strip() or " " for each in characters]), str(path)))


def in_order(labels: Mapping[int, str], origin: str) -> list[str]:
    """The labels as a list. They may be numbered from 0 or from 1."""
    if labels and (min(labels) > 1 or max(labels) - min(labels) >= len(labels)):
        raise UsageError(f"the numbers of the labels in {printable(origin)} have a gap: give each class a label")
    return [labels[number] for number in sorted(labels)]
