"""How an option's text becomes a value. Flags, the environment and `site.yaml` all use these types."""

import math
from dataclasses import Field
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from common.options import Option


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("nan is not a number.", param, ctx)
        return number


class Repeatable(click.types.StringParamType):
    """A repeatable option's environment variable is one value, spaces and all."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


def type_of(field: "Field[Any]") -> "click.ParamType[Any]":
    option: Option = field.metadata["option"]
    kind: Any = field.type
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    if kind is bool:
        return click.BOOL
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if get_origin(kind) is tuple:
        return Repeatable()
    if option.limits:
        low, high = option.limits
        return click.IntRange(int(low), int(high)) if kind is int else _Number(low, high)
    return click.STRING


def describe(kind: "click.ParamType[Any]") -> str:
    """What a value must be. Click's own messages quote the value, which may be a password."""
    if isinstance(kind, click.Choice):
        return f"one of {', '.join(kind.choices)}"
    if isinstance(kind, click.IntRange | click.FloatRange):
        return f"a {'whole ' * isinstance(kind, click.IntRange)}number from {kind.min:g} to {kind.max:g}"
    return "true or false"
