"""Logs to stderr, one line for each record."""

import json
import logging
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from common.options import option
from common.sanitize import printable

FORMAT_VARIABLE = "FRAMEBUS_LOG_FORMAT"


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    log_format: Literal["text", "json"] = option("text", "json writes an object on each line.")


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
