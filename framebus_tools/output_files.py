"""Names new files so that none replaces another, and reports errors in writing them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from common.errors import FramebusError

_MAX_STEM_BYTES = 200


def distinct_names(stems: Iterable[str], suffix: str, others: Iterable[str] = ()) -> Iterator[str]:
    """Yields `gate.txt`, then `gate.2.txt` if the stem comes again. Case is ignored, as on some file systems."""
    taken, uses = {name.casefold() for name in others}, Counter[str]()
    for whole in stems:
        stem = os.fsencode(whole)[:_MAX_STEM_BYTES].decode(errors="ignore")
        name, key = stem + suffix, stem.casefold()
        while name.casefold() in taken:
            uses[key] += 1  # kept, so that no number is tried twice
            name = f"{stem}.{uses[key] + 1}{suffix}"
        taken.add(name.casefold())
        yield name


@contextmanager
def writing_in(folder: os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FramebusError(f"cannot write to {folder}: {error.strerror}") from None
