"""A command's settings: a flag beats the environment, which beats the file, which beats the default."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from common.errors import UsageError
from common.log import FORMAT_VARIABLE, start_logging
from common.options import options_of
from framebus_tools.cli.flags import flag_of

if TYPE_CHECKING:
    from framebus_tools.site.watching import Watcher

S = TypeVar("S")


class Options:
    """Making one also starts the log, in the format that was asked for.

    Attributes:
        given: What was set by a flag or in the environment.
        watcher: The site's cameras, if there is a file.
    """

    def __init__(self, values: dict[str, Any], speaker: str = "framebus") -> None:
        source = click.get_current_context().get_parameter_source
        self.given = {name: value for name, value in values.items() if source(name) is not ParameterSource.DEFAULT}
        self.watcher: Watcher | None = None
        self._values = values
        self._start_logging(speaker)
        if values.get("config") and "shard" in values:  # a service reads only the zones and lines
            from framebus_tools.site import reading, watching

            site = reading.read_site(values["config"])
            self._values = values | site.options | self.given
            self.watcher = watching.Watcher(site, self._values["shard"])
            self._start_logging(speaker)
        elif values.get("shard"):
            raise UsageError("--shard splits the cameras of a site.yaml, so it needs -c")

    def of(self, cls: type[S]) -> S:
        fields = options_of(cls)
        for field in fields:
            if field.default is dataclasses.MISSING and self._values[field.name] is None:
                raise UsageError(f"{flag_of(field.name)} is missing")
        return cls(**{field.name: self._values[field.name] for field in fields if field.name in self._values})

    def _start_logging(self, speaker: str) -> None:
        os.environ[FORMAT_VARIABLE] = self._values.get("log_format", "text")  # where child processes find it
        start_logging(speaker)
