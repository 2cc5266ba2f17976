"""All that an output folder's results depend on: the models, the options, and the inputs as they were."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import UNSET, UnsetType

from common.sanitize import printable
from decoder_node.errors import IsRecording
from framebus_tools.run.archive.manifest import Entry, Manifest, Model, OwnModel, Settings
from framebus_tools.run.jobs.identity import size_and_time, stats_of
from framebus_tools.run.jobs.job import Job
from infer_node.configuration import AnalysisSettings, Configuration
from infer_node.models.files import catalogue
from infer_node.models.files.companions import companion_files, labels_files
from infer_node.settings import ModelSettings, SecondarySettings

# A run that resumes must agree on these.
_MODEL_OPTIONS = ("nms_iou", "family", "labels", "input_size", "colour_order", "mean", "scale", "fit")
_FILTER_OPTIONS = ("threshold", "classes", "max_objects")
_DECODER_OPTIONS = ("fps", "max_frames", "crop", "key_frames_only", "motion_gate", "start_time", "source_timezone")
_LATER_OPTIONS = ("live", "loop", "ffmpeg_option")  # of the decoder too; the first release did not record them
_NEWER_OPTIONS = {"doze": False, "tiles": None, "secondary": None}  # with what the releases that lacked them did
_CAMERA_OPTIONS = (*_FILTER_OPTIONS, *_DECODER_OPTIONS, *_LATER_OPTIONS, *_NEWER_OPTIONS)
DECISIVE = _CAMERA_OPTIONS + _MODEL_OPTIONS
_INFORMATIVE = ("device", "precision", "batch_size", "frames", "decoder")  # may change from one machine to the next
_UNSET_SECONDARY = SecondarySettings(model="")


class Provenance:
    """Of this run. `manifest` has no inputs yet."""

    def __init__(self, options: Mapping[str, Any], configuration: Configuration) -> None:
        self._configuration, self._identify = configuration, cache(_identify)
        model = self._identify(configuration.default.model) if configuration.default else Model("", "")
        values = {**options, "secondary": self._secondary(configuration.default)}
        settings = _settings(values, DECISIVE + _INFORMATIVE) | {"local_timezone": _local_timezone()}
        self.manifest = Manifest(model=model, settings=settings)

    def entry(self, job: Job) -> Entry:
        """As it is before the job starts. It has no `output` yet."""
        entry = Entry(output="", input="", name=job.source.name, channel=job.channel, size=0, modified_ns=0)
        if job.source.kind == "address":
            recording = job.recording or IsRecording()
            entry.input = f"{job.source.name}/{job.address_digest[:6]}"
            entry.size, entry.modified_ns = recording.size, recording.modified_ns
        else:
            _describe_files(job.source.locations[0], entry)
        if job.channel in self._configuration.analyses:
            entry.own_model, entry.own_settings = self._own_model(job), self._own_settings(job)
        if job.error:
            entry.state, entry.error = "failed", printable(str(job.error))
        return entry

    def changes_since(self, earlier: Manifest) -> list[str]:
        """What differs at the top. What an earlier release had and did not record is taken to be the same."""
        now = self.manifest
        keys = [key for key in DECISIVE if key in earlier.settings or key not in _LATER_OPTIONS]
        if not now.settings["source_timezone"] and any(entry.recorded is not UNSET for entry in earlier.inputs):
            keys.append("local_timezone")
        files = []
        if earlier.model.companions is not UNSET and now.model.companions is not UNSET:
            keys.remove("labels")  # its content counts, and not its path
            files = sorted({name for name, _ in earlier.model.companions.items() ^ now.model.companions.items()})
        changed = [key for key in keys if earlier.settings.get(key, _NEWER_OPTIONS.get(key)) != now.settings[key]]
        return changed + (["model"] if earlier.model.sha256 != now.model.sha256 else files)

    def _own_model(self, job: Job) -> OwnModel | UnsetType:
        own, default = self._configuration.analyses[job.channel].model, self._configuration.default
        if default and own == default.model:
            return UNSET
        return OwnModel(self._identify(own), {key: getattr(own, key) for key in _MODEL_OPTIONS})

    def _own_settings(self, job: Job) -> Settings | UnsetType:
        analysis = self._configuration.analyses[job.channel]
        wanted, secondary = analysis.filter, self._secondary(analysis)
        values = _settings(asdict(job.settings) | asdict(wanted) | {"secondary": secondary}, _CAMERA_OPTIONS)
        own = {key: value for key, value in values.items() if value != self.manifest.settings[key]}
        if wanted.ignore:
            own["ignore"] = json.dumps(wanted.ignore)
        return own or UNSET

    def _secondary(self, analysis: AnalysisSettings | None) -> str | None:
        """A hash of the models' contents and options. An option counts only if it is set, so later ones do no harm."""
        if not (analysis and analysis.secondary):
            return None
        entries = []
        for each in analysis.secondary:
            model, own = self._identify(each.classifier), asdict(each).items() - asdict(_UNSET_SECONDARY).items()
            options = sorted(item for item in own if item[0] not in ("model", "labels", "cache_dir", "model_mirror"))
            entries.append((model.sha256, model.companions, options))
        return _hash(entries)


def _settings(options: Mapping[str, Any], keys: tuple[str, ...]) -> Settings:
    ffmpeg = list(options["ffmpeg_option"])  # which may hold a password
    values = {
        **options,
        "classes": ",".join(options["classes"]),
        "ffmpeg_option": _hash(ffmpeg)[:6] if ffmpeg else None,
    }
    return {key: printable(values[key]) if isinstance(values[key], str) else values[key] for key in keys}


def _local_timezone() -> str:
    return f"{'/'.join(dict.fromkeys(time.tzname))}, UTC{-time.timezone / 3600:+g}"


def _identify(settings: ModelSettings) -> Model:
    path = catalogue.locate(settings)
    parts = path, path.with_suffix(".bin")
    beside = set(companion_files(path)) - {*parts, *(labels_files(path) if settings.labels else ())}
    files = {printable(file.name): file for file in sorted(beside)}
    if settings.labels:
        files["labels file"] = Path(settings.labels)
    companions = {name: digest.hex() for name, file in files.items() if (digest := _digest(file))}
    return Model(printable(settings.model), hashlib.sha256(b"".join(map(_digest, parts))).hexdigest(), companions)


def _digest(path: Path) -> bytes:
    """Empty for a file that is not there: the node says so if it needs it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return b""


def _describe_files(path: str, entry: Entry) -> None:
    stats, entry.input = stats_of(path), printable(path)
    entry.size, entry.modified_ns = size_and_time(stats.values())
    if os.path.isdir(path):
        entry.listing = _hash([(file.removeprefix(path), s.st_size, s.st_mtime_ns) for file, s in stats.items()])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
