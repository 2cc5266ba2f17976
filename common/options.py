"""How a setting is declared. Its flag, environment variable and help all follow from the one field."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Any, TypeVar

from common.errors import UsageError

S = TypeVar("S")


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


def option_names(*classes: type) -> list[str]:
    return [item.name for cls in classes for item in options_of(cls)]


def pick(cls: type[S], values: Mapping[str, Any]) -> S:
    """Settings from those of `values` that the class declares."""
    return cls(**{name: values[name] for name in option_names(cls) if name in values})


def flag_of(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"
