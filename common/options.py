"""How a setting is declared. Its flag, environment variable and help all follow from the one field."""

from dataclasses import dataclass, field
from typing import Any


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
