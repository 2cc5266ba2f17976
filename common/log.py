"""Logs to stderr, one line for each record."""

import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from common.options import option

FORMAT_VARIABLE = "FRAMEBUS_LOG_FORMAT"
_SECRET = re.compile(
    r"""^.*(?=@)                         # a login
    | (?<=[=?]).+                        # a query, or user=…&password=…
    | (?<=[A-Za-z]{2}:)(?!\d+(/|$)).+    # what follows a mistyped scheme, or a user name
    """,
    re.VERBOSE | re.DOTALL,
)
_ADDRESS = re.compile(r":/+[^/]|.@.")
_MAX_PUBLISHED = 1000


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    log_format: Literal["text", "json"] = option("text", "json writes an object on each line.")


def printable(text: str) -> str:
    """Escape line breaks, terminal codes and stray bytes, any of which a file name may hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listed(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def redact(text: str) -> str:
    """A path or name from the user, for an error message. If it is a mistyped address, its login is left out."""
    if os.path.lexists(text):
        return text
    scheme, separator, rest = text.partition("://") if re.match(r"\w+://", text) else ("", "", text)
    return scheme + separator + _SECRET.sub("…", rest)


def for_publishing(error: object) -> str:
    """Makes an error about the user's site safe to publish: any word that looks like an address is removed."""
    words = ("<an address>" if _ADDRESS.search(word) else word for word in str(error).split(" "))
    return printable(" ".join(words))[:_MAX_PUBLISHED]


class _Formatter(logging.Formatter):
    def __init__(self, process_name: str) -> None:
        super().__init__()
        erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
        self._prefix = f"{erase_progress_bar}{process_name}: "

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self._prefix}{level}{printable(record.message)}"


class _JsonFormatter(logging.Formatter):
    def __init__(self, process_name: str) -> None:
        super().__init__()
        process, _, channel = process_name.removeprefix("framebus").strip().partition(" ")
        self._who = {"process": "decoder", "channel": channel} if channel else {"process": process or "command"}

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), **self._who, "message": record.getMessage()}
        return json.dumps(line | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}))


def start_logging(process_name: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter((_JsonFormatter if logs_json() else _Formatter)(process_name))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    sys.excepthook = lambda *failure: logging.error("framebus has a bug", exc_info=failure)


def logs_json() -> bool:
    return os.environ.get(FORMAT_VARIABLE) == "json"
