"""Reads the text files that users write."""

from common.errors import UsageError
from common.sanitize import redact

MAX_TEXT_BYTES = 32 << 20
# A file is read in one of these. cp437 takes any byte, so ASCII with a comment in another code page still opens.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp437"]


def read_text(path: str, name: str | None = None) -> str:
    """Reads a file in any of `ENCODINGS`. Error messages show `name` instead of the path, if it is given."""
    from charset_normalizer import from_bytes  # most decoders read no text

    name = name or redact(path)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    # With no sample to judge by, it takes the first encoding that fits. Judging misreads one short password in ten.
    text = str(from_bytes(data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False).best())
    if "\0" in text:
        raise UsageError(f"{name} is not text: save it as UTF-8")
    return text


def read_secret(path: str | None, otherwise: str | None) -> str | None:
    """Errors leave the path out, because it may be the password itself, given to the wrong option."""
    return read_text(path, "the password file").rstrip("\r\n") if path else otherwise
