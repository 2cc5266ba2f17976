"""Command-line flags and environment variables, derived from the settings' dataclasses."""

import dataclasses
import math
from collections.abc import Collection
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from common.options import Option, options_of


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("nan is not a number.", param, ctx)
        return number


class _Whole(click.types.StringParamType):
    """A repeatable option's environment variable is one value, spaces and all."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


def flags(*classes: type, only: Collection[str] = (), **defaults: object) -> list[click.Parameter]:
    """One flag for each field, or for each name, since classes may share one. `defaults` override theirs."""
    fields = {field.name: field for cls in classes for field in options_of(cls)}
    return [
        _flag(field, defaults.get(name, field.default)) for name, field in fields.items() if not only or name in only
    ]


def _flag(field: "dataclasses.Field[Any]", default: object) -> click.Option:
    option: Option = field.metadata["option"]
    kind: Any = field.type
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    details: dict[str, Any] = {"default": None if default is dataclasses.MISSING else default}
    if kind is bool:
        details["is_flag"] = True
    elif get_origin(kind) is Literal:
        details["type"] = click.Choice(get_args(kind))
    elif get_origin(kind) is tuple:
        details |= {"type": _Whole(), "multiple": True}
    elif option.limits:
        low, high = option.limits
        details["type"] = click.IntRange(int(low), int(high)) if kind is int else _Number(low, high)
    return click.Option(
        [field.name, *option.aliases, flag_of(field.name)],
        help=option.help,
        metavar=option.metavar or ("N" if option.limits else None),
        envvar=f"FRAMEBUS_{field.name.upper().rstrip('_')}",
        show_default=True,
        **details,
    )


def flag_of(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"
