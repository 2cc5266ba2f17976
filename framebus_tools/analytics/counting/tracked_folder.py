"""A recount's `-o`: each file's tracked frames and events, under the file's own name."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Self

from common.errors import UsageError
from framebus.messages import VERSION, topic
from framebus_tools.analytics.tracked_frames import Body
from framebus_tools.output_files import distinct_names, writing_in
from framebus_tools.printing import as_jsonl

_MARK = ".tracked"  # lists the files that a recount wrote, which are the only ones that the next may replace


class TrackedFolder:
    """The files appear together, when the recount has succeeded."""

    def __init__(self, folder: str, inputs: Sequence[Path]) -> None:
        self._folder, self._sent = Path(folder), Counter[str]()
        names = distinct_names((file.name.removesuffix(".jsonl") for file in inputs), ".jsonl")
        self._names = dict(zip(inputs, names, strict=True))
        self._file: BinaryIO | None = None
        parents = {file.parent for file in inputs}
        self._manifest = parents.pop() / "manifest.json" if len(parents) == 1 else None
        with writing_in(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            mark = self._folder / _MARK
            self._earlier = set(map(os.fsdecode, mark.read_bytes().split(b"\0"))) if mark.exists() else set()
            if any(self._folder.samefile(file.parent) for file in inputs):
                raise UsageError(f"-o must be another folder than the results' own, {folder}")
            if others := {*self._names.values(), "manifest.json"} & {*os.listdir(folder)} - self._earlier:
                raise UsageError(f"{self._folder / min(others)} is not from a recount: choose another -o")
            self._drafts = self._folder / ".partial"
            shutil.rmtree(self._drafts, ignore_errors=True)
            self._drafts.mkdir()

    def begin(self, file: Path) -> None:
        with writing_in(self._folder):
            if self._file:
                self._file.close()
            self._file = (self._drafts / self._names[file]).open("wb")

    def write(self, kind: str, channel: str, body: Body) -> None:
        """A frame's line is like those of `run`. An event's has a `topic`, like a recording's."""
        assert self._file
        if kind == "event":
            header = {"v": VERSION, "channel": channel, "node": "", "seq": self._sent[channel]}
            body = {"topic": topic(kind, channel).decode(), **header, **body}
            self._sent[channel] += 1
        with writing_in(self._folder):
            self._file.write(as_jsonl([body]).encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with writing_in(self._folder):
            try:
                if self._file:
                    self._file.close()
                if failure is None:
                    self._replace_earlier()
            finally:
                shutil.rmtree(self._drafts)

    def _replace_earlier(self) -> None:
        """Moves the drafts into place, with a copy of the manifest, which says which footage each file is of."""
        if self._manifest and self._manifest.is_file():
            shutil.copyfile(self._manifest, self._drafts / "manifest.json")
        names, present = set(os.listdir(self._drafts)), set(os.listdir(self._folder))
        (self._folder / _MARK).write_bytes(b"\0".join(map(os.fsencode, names | self._earlier & present)))
        for name in names:
            (self._drafts / name).replace(self._folder / name)
        if "manifest.json" in self._earlier - names:
            (self._folder / "manifest.json").unlink(missing_ok=True)
