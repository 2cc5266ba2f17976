"""Text files, as people's editors really save them."""

import codecs
import re

from common.errors import UsageError

MAX_TEXT_BYTES = 32 << 20


def read_text(path: str) -> str:
    """UTF-8 or UTF-16, with or without a mark. Other bytes are kept as the file system would keep them."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise UsageError(f"{path} is not text: save it as UTF-8")
    return text


def read_document(path: str) -> str:
    """For text that is shown and not opened: bytes that are not UTF-8 are taken for Windows-1252."""
    return re.sub(r"[\udc80-\udcff]", lambda c: bytes([ord(c[0]) & 255]).decode("cp1252", "replace"), read_text(path))


def read_secret(path: str | None, otherwise: str | None) -> str | None:
    return read_text(path).rstrip("\r\n") if path else otherwise
