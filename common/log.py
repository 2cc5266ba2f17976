"""Logging to stderr, a line a record."""

import logging
import sys


def printable(text: str) -> str:
    """Escape line breaks, terminal codes and stray bytes, any of which a file name may hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _Formatter(logging.Formatter):
    def __init__(self, speaker: str) -> None:
        super().__init__()
        erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
        self._prefix = f"{erase_progress_bar}{speaker}: "

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self._prefix}{level}{printable(record.message)}"


def start_logging(speaker: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(speaker))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
