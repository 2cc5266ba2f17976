"""`--output-dir`: a JSON Lines file for each input, which gets its name only when it is complete."""

import fcntl
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from msgspec import UNSET

from common.errors import FramebusError, UsageError
from common.sanitize import printable
from framebus.stored import count_lines
from framebus_tools.output_files import distinct_names, writing_in
from framebus_tools.printing import Result, as_jsonl
from framebus_tools.run.archive.manifest import Entry, Manifest, ManifestFile, write_through
from framebus_tools.run.archive.provenance import Provenance
from framebus_tools.run.archive.resume import carried_over, copy_renamed, match, still_holds
from framebus_tools.run.jobs.job import Job
from infer_node.configuration import Configuration

log = logging.getLogger(__name__)


class OutputFolder:
    """Marks the jobs that an earlier run finished as done."""

    def __init__(
        self, folder: str, resume: bool, jobs: Sequence[Job], options: Mapping[str, Any], configuration: Configuration
    ) -> None:
        check(folder, resume, jobs)
        self._folder, self._file = Path(folder), ManifestFile(Path(folder))
        provenance = Provenance(options, configuration)
        self._manifest, wanted = provenance.manifest, {job: provenance.entry(job) for job in jobs}
        with writing_in(self._folder), ExitStack() as stack:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, self._lock)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another run is writing to {folder}") from None
            earlier = self._file.load()
            stored = _stored_results(self._folder, earlier, provenance, wanted) if earlier else {}
            _name_outputs(wanted.values(), set(os.listdir(folder)) - {entry.output for entry in stored.values()})
            self._entries = {job.channel: entry for job, entry in wanted.items()}
            self._take_over(stored)
            self._close = stack.pop_all().close

    def file_of(self, job: Job) -> Path:
        return self._folder / self._entries[job.channel].output

    def analysed(self, batch: Sequence[Result]) -> None:
        with writing_in(self._folder):
            for result in batch:
                if entry := self._entries.get(result["channel"]):
                    with self._partial(entry).open("a", encoding="utf-8") as file:
                        file.write(as_jsonl([result]))
                    entry.frames += 1
                    if entry.recorded is UNSET:
                        entry.recorded = result.get("recorded", UNSET)

    def finished(self, job: Job) -> None:
        """The manifest is updated first, so that a file with its final name is never done again."""
        entry = self._entries[job.channel]
        entry.state, entry.damage, entry.error = (
            "failed" if job.error else "done",
            job.damage,
            printable(str(job.error or "")),
        )
        entry.source = UNSET if job.error else job.identity or UNSET
        with writing_in(self._folder):
            if not job.error:
                write_through(self._partial(entry), "ab", b"")
            self._file.record(entry)
            if not job.error:
                self._partial(entry).replace(self._folder / entry.output)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with writing_in(self._folder):
                self._file.save(self._manifest)
        finally:
            self._close()

    def _take_over(self, stored: Mapping[Job, Entry]) -> None:
        """At every step, a file that the saved manifest calls done has that input's results, or is not there."""
        for partial in list(self._folder.glob(".*.jsonl.partial")):
            partial.unlink()
        kept, copied = set(), set()
        for job, old in stored.items():
            is_whole = count_lines(self._folder / old.output) >= old.frames
            if not (is_whole and still_holds(old, self._entries[job.channel], job)):
                continue
            new = carried_over(old, self._entries[job.channel])
            if (new.output, new.channel, new.name) == (old.output, old.channel, old.name):
                kept.add(job)
            elif copy_renamed(self._folder / old.output, old, self._partial(new), new):
                copied.add(job)
            else:
                continue
            self._entries[job.channel], job.done = new, True
        for job in stored.keys() - kept:
            (self._folder / stored[job].output).unlink()
        os.fsync(self._lock)
        self._manifest.inputs = list(self._entries.values())
        self._file.save(self._manifest)
        for entry in (self._entries[job.channel] for job in copied):
            self._partial(entry).replace(self._folder / entry.output)
        _log_resumption(len(self._entries), len(stored), len(kept | copied), len(copied))

    def _partial(self, entry: Entry) -> Path:
        return self._folder / f".{entry.output}.partial"


def check(folder: str, resume: bool, jobs: Sequence[Job]) -> None:
    """Raise if these jobs cannot go into that folder. Nothing is written."""
    if endless := next((job for job in jobs if job.runs_for_ever), None):
        raise UsageError(f"--output-dir needs sources that end, and {endless.source.name} does not: give -fr")
    nearest = next(path for path in (Path(folder), *Path(folder).absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise FramebusError(f"cannot write to {folder}: {nearest} is not a folder that this user may write to")
    earlier = ManifestFile(Path(folder)).load()
    if earlier and not resume and _has_results(earlier):
        raise UsageError(f"{folder} holds an earlier run: add --resume, or choose another --output-dir")


def check_resume(folder: str, jobs: Sequence[Job], options: Mapping[str, Any], configuration: Configuration) -> None:
    """Raise if the folder's results were made with other settings, or from other inputs. Nothing is written."""
    if earlier := ManifestFile(Path(folder)).load():
        provenance = Provenance(options, configuration)
        _stored_results(Path(folder), earlier, provenance, {job: provenance.entry(job) for job in jobs})


def _has_results(manifest: Manifest) -> bool:
    return any(entry.state == "done" for entry in manifest.inputs)


def _stored_results(
    folder: Path, earlier: Manifest, provenance: Provenance, wanted: Mapping[Job, Entry]
) -> dict[Job, Entry]:
    """The earlier entry of each job that has a result file. Raises if this run cannot go on from that one."""
    if _has_results(earlier) and (changed := provenance.changes_since(earlier)):
        raise UsageError(
            f"{folder} was made with another {' and '.join(changed)}: see its manifest.json, "
            "or choose another --output-dir"
        )
    present = set(os.listdir(folder))
    return match([entry for entry in earlier.inputs if entry.output in present], wanted, folder)


def _name_outputs(entries: Collection[Entry], other_files: set[str]) -> None:
    """`gate.mp4.jsonl`, or `gate.mp4.2.jsonl` if another folder has a gate.mp4 too."""
    stems = (os.path.basename(entry.input) for entry in entries)
    for entry, name in zip(entries, distinct_names(stems, ".jsonl", other_files), strict=True):
        entry.output = name


def _log_resumption(inputs: int, stored: int, done: int, renamed: int) -> None:
    if done:
        log.info("%d of %d inputs are already done", done, inputs)
    if renamed:
        log.info("results that were rewritten with another channel or name: %d", renamed)
    if stored > done:
        log.info("results that were discarded, since the input or its options have changed: %d", stored - done)
