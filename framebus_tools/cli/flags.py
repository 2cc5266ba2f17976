"""Command-line flags and environment variables, derived from the settings' dataclasses."""

import dataclasses
import io
import re
from collections.abc import Collection
from typing import Any

import click

from common.options import Option, flag_of, options_of
from framebus_tools.option_types import Repeatable, describe, type_of

_HARMLESS_FLAG = r"(?!.*password[a-z])--?[a-z-]+"  # cannot be a flag with its value run on


def flags(*classes: type, only: Collection[str] = (), **defaults: object) -> list[click.Parameter]:
    """One flag for each field, or for each name, since classes may share one. `defaults` override theirs."""
    fields = {field.name: field for cls in classes for field in options_of(cls)}
    return [
        _flag(field, defaults.get(name, field.default)) for name, field in fields.items() if not only or name in only
    ]


def _flag(field: "dataclasses.Field[Any]", default: object) -> click.Option:
    option: Option = field.metadata["option"]
    kind = type_of(field)
    details: dict[str, Any] = {"is_flag": True} if kind is click.BOOL else {"type": kind}
    return click.Option(
        [field.name, *option.aliases, flag_of(field.name)],
        default=None if default is dataclasses.MISSING else default,
        multiple=isinstance(kind, Repeatable),
        help=option.help,
        metavar=option.metavar or ("N" if option.limits else None),
        envvar=f"FRAMEBUS_{field.name.upper().rstrip('_')}",
        show_default=True,
        **details,
    )


def without_values(error: click.ClickException) -> str:
    """Click's message, without the words that it quotes. A misplaced word may be a password."""
    if isinstance(error, click.BadParameter) and isinstance(error.param, click.Option):
        error = click.BadParameter(f"it must be {describe(error.param.type)}.", error.ctx, error.param)
    elif isinstance(error, click.NoSuchOption) and not re.fullmatch(_HARMLESS_FLAG, error.option_name):
        error = click.UsageError("There is no such option. Put a space between an option and its value.", error.ctx)
    elif isinstance(error, click.UsageError) and "unexpected extra argument" in error.message:
        error = click.UsageError("There is an argument too many. Put quotes round a value with a space.", error.ctx)
    error.show(text := io.StringIO())
    return re.sub(r"\S*(://|@|=)\S*", "<an address>", text.getvalue())
