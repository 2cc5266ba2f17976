"""How a setting is declared. Its flag, environment variable and help all follow from the one field."""

import math
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Any

from common.errors import UsageError


@dataclass(frozen=True)
class Option:
    help: str
    aliases: tuple[str, ...]
    metavar: str | None
    limits: tuple[float, float] | None


def option(
    default: object,
    help: str,
    *aliases: str,
    metavar: str | None = None,
    limits: tuple[float, float] | None = None,
) -> Any:
    """A dataclass field that users can set. A default of `dataclasses.MISSING` makes it required."""
    return field(default=default, metadata={"option": Option(help, aliases, metavar, limits)})


def numbers(text: str, name: str, *counts: int) -> list[float]:
    """An option's value, such as `0.5, 1`, which must have one of these lengths."""
    with suppress(ValueError):
        values = [float(word) for word in text.strip("[]() ").replace(",", " ").split()]
        if len(values) in counts and all(map(math.isfinite, values)):
            return values
    raise UsageError(f"{name} must be {' or '.join(map(str, counts))} numbers, with commas between them")


def options_of(cls: type) -> list["Field[Any]"]:
    return [item for item in fields(cls) if "option" in item.metadata]
