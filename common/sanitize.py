"""Makes users' text safe to show in a log, an error or a status: short, on one line, and with no password."""

import os
import re
from collections.abc import Sequence

_SECRET = re.compile(
    r"""^.*(?=@)                         # a login
    | (?<=[=?]).+                        # a query, or user=…&password=…
    | (?<=[A-Za-z]{2}:)(?!\d+(/|$)).+    # what follows a mistyped scheme, or a user name
    """,
    re.VERBOSE | re.DOTALL,
)
_ADDRESS = re.compile(r":/+[^/]|.@.")
_MAX_PUBLISHED = 1000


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
