"""`--output-dir`: a JSON Lines file for each input, which gets its name only when it is complete."""

import fcntl
import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Self

from msgspec import UNSET

from common.errors import FramebusError, UsageError
from common.log import printable
from decoder_node.errors import IsRecording
from decoder_node.sources import folders
from framebus_tools.printing import Result, as_jsonl
from framebus_tools.run.job import Job
from framebus_tools.run.manifest import Entry, Manifest, ManifestFile, Model, OwnModel, write_through
from infer_node.configuration import Configuration
from infer_node.models import catalogue
from infer_node.settings import ModelSettings

log = logging.getLogger(__name__)

# A run that resumes must agree on these. The others are recorded, and may change from one machine to the next.
_MODEL_OPTIONS = ("nms_iou", "family", "labels", "input_size", "colour_order", "mean", "scale", "fit")
_DECISIVE = (
    "threshold",
    "classes",
    "max_objects",
    "fps",
    "max_frames",
    "crop",
    "key_frames_only",
    "motion_gate",
    "start_time",
    "source_timezone",
    *_MODEL_OPTIONS,
)
_RECORDED = ("device", "precision", "batch_size", "frames", "decoder")
_MAX_NAME_BYTES = 200


class OutputFolder:
    """Marks the jobs that an earlier run finished as done."""

    def __init__(
        self, folder: str, resume: bool, jobs: Sequence[Job], options: Mapping[str, Any], configuration: Configuration
    ) -> None:
        check(folder, resume, jobs)
        self._folder, self._file = Path(folder), ManifestFile(Path(folder))
        identify = cache(_identify)
        self._own_models = {
            name: OwnModel(identify(own.model), {key: getattr(own.model, key) for key in _MODEL_OPTIONS})
            for name, own in configuration.analyses.items()
            if configuration.default is None or own.model != configuration.default.model
        }
        self._manifest = _new_manifest(options, configuration)
        self._entries: dict[str, Entry] = {}
        with self._writing(), ExitStack() as stack:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another run is writing to {folder}") from None
            if earlier := self._file.load():
                self._take_over(earlier)
            self._assign(jobs)
            self._file.save(self._manifest)
            self._close = stack.pop_all().close

    def analysed(self, batch: Sequence[Result]) -> None:
        with self._writing():
            for result in batch:
                if entry := self._entries.get(result["channel"]):
                    with self._partial(entry).open("a") as file:
                        file.write(as_jsonl([result]))
                    entry.frames += 1

    def finished(self, job: Job) -> None:
        """The manifest is updated first, so that a file with its final name is never done again."""
        entry = self._entries[job.channel]
        entry.state, entry.damage, entry.error = (
            "failed" if job.error else "done",
            job.damage,
            printable(str(job.error or "")),
        )
        entry.source = UNSET if job.error else job.identity or UNSET
        with self._writing():
            if not job.error:
                write_through(self._partial(entry), "ab", b"")
            self._file.record(entry)
            if not job.error:
                self._partial(entry).replace(self._folder / entry.output)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with self._writing():
                self._file.save(self._manifest)
        finally:
            self._close()

    def _take_over(self, earlier: Manifest) -> None:
        if _has_results(earlier):
            _require_same_settings(self._folder, earlier, self._manifest)
            self._manifest.inputs = earlier.inputs
        else:
            for entry in earlier.inputs:
                self._partial(entry).unlink(missing_ok=True)

    def _assign(self, jobs: Sequence[Job]) -> None:
        earlier: dict[str, list[Entry]] = defaultdict(list)  # a list, since a file may be given twice
        for entry in self._manifest.inputs:
            earlier[entry.input].append(entry)
        taken = {entry.output.casefold() for entry in self._manifest.inputs} | {
            n.casefold() for n in os.listdir(self._folder)
        }
        skipped = 0
        for job in jobs:
            name, size, modified = _fingerprint(job)
            if earlier[name]:
                entry = earlier[name].pop(0)
            else:
                entry = Entry(output=_free_name(name, taken), input=name, channel=job.channel, size=0, modified_ns=0)
                self._manifest.inputs.append(entry)
            self._entries[job.channel], complete = entry, self._folder / entry.output
            own_model = self._own_models.get(job.channel, UNSET)
            if (
                entry.state == "done"
                and complete.exists()
                and entry.own_model == own_model
                and not job.source.pipe
                and (job.done or (entry.size, entry.modified_ns) == (size, modified))
            ):
                job.done, skipped = True, skipped + 1
                continue
            self._partial(entry).unlink(missing_ok=True)
            entry.channel, entry.size, entry.modified_ns, entry.frames, entry.damage = job.channel, size, modified, 0, 0
            entry.own_model = own_model
            entry.state, entry.error = ("failed", printable(str(job.error))) if job.error else ("pending", "")
        if skipped:
            log.info("%d of %d inputs are already done", skipped, len(jobs))

    def _partial(self, entry: Entry) -> Path:
        return self._folder / f".{entry.output}.partial"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FramebusError(f"cannot write to {self._folder}: {error.strerror}") from None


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


def check_resume(folder: str, options: Mapping[str, Any], configuration: Configuration) -> None:
    """Raise if the folder's results were made with other settings. Nothing is written."""
    if (earlier := ManifestFile(Path(folder)).load()) and _has_results(earlier):
        _require_same_settings(Path(folder), earlier, _new_manifest(options, configuration))


def _has_results(manifest: Manifest) -> bool:
    return any(entry.state == "done" for entry in manifest.inputs)


def _new_manifest(options: Mapping[str, Any], configuration: Configuration) -> Manifest:
    values = {**options, "classes": ",".join(options["classes"])}
    model = _identify(configuration.default.model) if configuration.default else Model("", "")
    return Manifest(model=model, settings={key: values[key] for key in _DECISIVE + _RECORDED})


def _require_same_settings(folder: Path, earlier: Manifest, now: Manifest) -> None:
    changed = [key for key in _DECISIVE if earlier.settings.get(key) != now.settings[key]]
    changed += ["model"] * (earlier.model.sha256 != now.model.sha256)
    if changed:
        raise UsageError(f"{folder} was made with another {' and '.join(changed)}: see its manifest.json")


def _identify(settings: ModelSettings) -> Model:
    path, digest = catalogue.locate(settings), hashlib.sha256()
    for part in (path, path.with_suffix(".bin")):
        with suppress(OSError), part.open("rb") as file:  # the node says so if it needs what is missing
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Model(printable(settings.model), digest.hexdigest())


def _fingerprint(job: Job) -> tuple[str, int, int]:
    if job.source.kind == "address":
        recording = job.recording or IsRecording()
        return f"{job.source.name}/{job.address_digest[:6]}", recording.size, recording.modified_ns
    (path,) = job.source.locations
    stats = [os.stat(file) for file in folders.images_in(path) if os.path.exists(file)]
    return printable(path), sum(s.st_size for s in stats), max((s.st_mtime_ns for s in stats), default=0)


def _free_name(path: str, taken: set[str]) -> str:
    """`gate.mp4.jsonl`, or `gate.mp4.2.jsonl` if another folder has a gate.mp4 too."""
    stem = os.path.basename(path).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    names = (f"{stem}.jsonl" if number == 1 else f"{stem}.{number}.jsonl" for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
