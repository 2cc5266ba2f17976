"""A command's settings: a flag overrides the environment, which overrides `site.yaml`, which overrides the default."""

import dataclasses
import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from common.errors import UsageError
from common.log import FORMAT_VARIABLE, start_logging
from common.options import flag_of, options_of, pick
from common.process.title import show_in_ps

if TYPE_CHECKING:
    from framebus_tools.site.reading import Site

S = TypeVar("S")


class Options:
    """Making one also starts the log, in the format that was asked for.

    Attributes:
        values: The value of every option.
        given: What was set by a flag or in the environment.
    """

    def __init__(self, values: dict[str, Any], process_name: str = "framebus") -> None:
        source = click.get_current_context().get_parameter_source
        self.given = {name: value for name, value in values.items() if source(name) is not ParameterSource.DEFAULT}
        self.values, self._process_name = values, process_name
        self._of_site: Mapping[str, Any] = {}
        self._start_logging()
        if _shows_nats_login(values):
            show_in_ps(f"framebus {click.get_current_context().info_name}")

    def is_set(self, name: str) -> bool:
        return name in self.given or name in self._of_site

    def read_site(self) -> "Site | None":
        """Read the file of `-c`, if there is one, and take its options. The caller looks at its faults."""
        if not self.values["config"]:
            if self.values["shard"]:
                raise UsageError("--shard splits the cameras of a site.yaml, so it needs -c")
            return None
        from framebus_tools.site.reading import read_site

        site = read_site(self.values["config"])
        self._of_site = site.options
        self.values = self.values | {"model": ""} | site.options | self.given  # each camera may have its own model
        self._start_logging()
        return site

    def of(self, cls: type[S]) -> S:
        for field in options_of(cls):
            if field.default is dataclasses.MISSING and self.values[field.name] is None:
                raise UsageError(f"{flag_of(field.name)} is missing")
        return pick(cls, self.values)

    def _start_logging(self) -> None:
        os.environ[FORMAT_VARIABLE] = self.values.get("log_format", "text")  # where child processes find it
        start_logging(self._process_name)


def _shows_nats_login(values: Mapping[str, Any]) -> bool:
    is_in_address = any(re.search(r"(?i)(nats|tls)://.*@", word) for word in sys.argv)
    return is_in_address or any(values.get(name) and was_typed(name) for name in ("nats_password", "nats_token"))


def was_typed(name: str) -> bool:
    """The environment may be shared with other commands, which have an option of the same name."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE
