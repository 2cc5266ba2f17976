"""Opens stored results for a command, and turns what is wrong with them into a `UsageError`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from common.errors import UsageError
from framebus.stored import files_in


def files_of(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """A file that is named twice is read once."""
    with reading():
        return list({file.resolve(): file for path in paths for file in files_in(path)}.values())


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or 'the results'}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None
