"""Where an export goes. Files get their names only when all of them are complete."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from common.errors import FramebusError, UsageError
from framebus_tools.output_files import distinct_names

_STDOUT = ("-", "/dev/stdout")
_FILE_SUFFIXES = (".csv", ".txt", ".json", ".mp4")


class Destination:
    """`name` is what `-o` says. The `inputs` are never overwritten, under any of their names."""

    def __init__(self, name: str, inputs: Iterable[str | Path], stack: ExitStack) -> None:
        self._name, self._path, self._stack = name, Path(name), stack
        self._is_stream = name in _STDOUT or (self._path.exists() and not (self._path.is_file() or self._path.is_dir()))
        self._is_folder = not self._is_stream and (name.endswith("/") or self._path.is_dir())
        self._inputs = set(map(_inode, inputs)) - {None}
        self._drafts: dict[Path, Path] = {}
        self._draft_folders: dict[Path, Path] = {}

    def file(self) -> Path:
        if self._is_folder:
            raise UsageError(f"-o {self._name} is a folder, and this format is one file: give that a name")
        return self._path

    def files_for(self, sequences: Sequence[str], suffix: str) -> list[Path]:
        """A file for each of these names. Several need a folder."""
        path = self._path
        if len(sequences) == 1 and not self._is_folder:
            return [path]
        if not self._is_folder and (self._is_stream or path.exists() or path.suffix.lower() in _FILE_SUFFIXES):
            names = ", ".join(sequences[:3]) + ", …" * (len(sequences) > 3)
            raise UsageError(
                f"the results hold {len(sequences)} sequences ({names}), and a file takes one: "
                "give -o a folder, or choose with --channel"
            )
        stems = (name.replace("\0", "").lstrip(".") or "_" for name in sequences)
        return [path / name for name in distinct_names(stems, suffix)]

    def draft(self, path: Path) -> Path:
        """Where to write what will become `path`."""
        if self._is_stream:
            raise UsageError("this format cannot be written to a pipe or a device: give -o a file")
        if _inode(path) in self._inputs:
            raise UsageError(f"{path} is an input, and is not overwritten: choose another -o")
        if (target := Path(os.path.realpath(path))).is_dir():
            raise UsageError(f"{path} is a folder: choose another -o")
        if (folder := target.parent) not in self._draft_folders:
            folder.mkdir(parents=True, exist_ok=True)
            drafts = tempfile.TemporaryDirectory(".partial", ".export-", folder, ignore_cleanup_errors=True)
            self._draft_folders[folder] = Path(self._stack.enter_context(drafts))
        return self._drafts.setdefault(target, self._draft_folders[folder] / target.name)

    def text(self, path: Path, encoding: str = "utf-8") -> TextIO:
        if self._name in _STDOUT:  # a file of its own, so that a failed write is not tried again at exit
            return open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="")
        return open(path if self._is_stream else self.draft(path), "w", encoding=encoding, newline="")

    def finish(self) -> None:
        for draft in self._drafts.values():
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        for target, draft in self._drafts.items():
            draft.replace(target)


@contextmanager
def writing_to(name: str, inputs: Iterable[str | Path]) -> Iterator[Destination]:
    try:
        with suppress(BrokenPipeError), ExitStack() as stack:  # the reader, such as `head`, has had enough
            yield (destination := Destination(name, inputs, stack))
            destination.finish()
    except OSError as error:
        reason = "a file is in the way of its folder" if isinstance(error, FileExistsError) else error.strerror
        raise FramebusError(f"cannot write {'the results' if name in _STDOUT else name}: {reason}") from None


def _inode(path: str | Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        info = os.stat(path)
        return info.st_dev, info.st_ino
    return None
