"""`framebus check`: every fault that would keep a site, or one of its cameras, from starting or counting."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import openvino as ov
import zmq

from common.bus.directory import Bus
from common.errors import AddressInUse, FramebusError
from common.geometry import Canvas
from common.http_address import listen_on
from common.options import numbers, pick
from common.publish.publisher import Publisher
from common.sanitize import printable, redact
from decoder_node import recorded
from decoder_node.settings import DecoderSettings, settings_for
from decoder_node.sources.source import Source
from framebus_tools.cluster.opening import check_cluster
from framebus_tools.doctor.source_check import describe_sources, require_backend
from framebus_tools.doctor.where_check import never_given
from framebus_tools.run.archive import output_folder
from framebus_tools.run.jobs import recordings
from framebus_tools.run.jobs.job import Job
from framebus_tools.run.jobs.limits import files_at_once
from framebus_tools.settings import RunSettings
from framebus_tools.site.configuration import configure
from framebus_tools.site.document import Fault
from framebus_tools.site.reading import Site
from framebus_tools.site.sharding import Shard
from infer_node.configuration import AnalysisSettings, Configuration
from infer_node.models.classifiers.chaining import secondary_classes
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.loading import load_classifier
from infer_node.models.detector import Detector
from infer_node.models.families.choice import family_named
from infer_node.models.files.labels import read_labels
from infer_node.models.filter import Filter
from infer_node.models.loading import input_size, load_detector
from infer_node.settings import ClassifierSettings, ModelSettings, NodeSettings, SecondarySettings
from infer_node.stage.device import Device

# These are tried one at a time, so that each fault gets its own line and hides no other.
_MODEL_OPTIONS: dict[str, Callable[[str], object]] = {
    "family": family_named,
    "labels": lambda path: read_labels(Path(path)),
    "input_size": input_size,
    "mean": lambda text: numbers(text, "it", 1, 3),
    "scale": lambda text: numbers(text, "it", 1, 3),
}


class SiteCheck:
    """`options` has the value of every option, and `given` those that come from flags and the environment."""

    def __init__(self, site: Site, options: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self._site, self._options, self._given = site, options, given
        self._run, self._node = pick(RunSettings, options), pick(NodeSettings, options)
        self._detectors: dict[ModelSettings, Detector | None] = {}
        self._classifiers: dict[ClassifierSettings, Classifier] = {}

    def report(self, connect: bool) -> int:
        """Print the faults, and return the exit status."""
        site, shard = self._site, Shard(0, 1)
        with self._blaming("shard"):
            shard = Shard.parse(self._options["shard"])
        configuration = configure(site, self._given, shard)
        jobs = list(self._sources(configuration))
        self._endpoints()
        self._models(configuration)
        for camera, analysis in configuration.analyses.items():
            self._where(camera, analysis)
        self._run_options(jobs, configuration)
        self._open_sources(self._with_working_backend(jobs), connect)
        faults, cameras = site.complaints(), sum(map(shard.has, site.analysis_options))
        for fault in faults:
            print(printable(fault))
        print(
            f"{printable(redact(site.path))}: {len(faults) or 'no'} fault{'s' * (len(faults) != 1)}; cameras: {cameras}"
        )
        return 2 if faults else 0

    def _sources(self, configuration: Configuration) -> Iterator[Job]:
        for name, camera in (configuration.cameras or {}).items():
            settings = None
            with self._blaming(f"cameras.{name}"):
                settings = settings_for(camera, self._given)
            with self._blaming(f"cameras.{name}.source"):
                source = Source.of_camera(camera.source, settings or DecoderSettings())
                if settings:
                    with self._blaming(self._site.key_for(name, "start_time")):
                        recorded.check(source, settings)
                    yield Job(name, source, settings)

    def _with_working_backend(self, jobs: list[Job]) -> list[Job]:
        failures = {}
        for backend in {job.settings.decoder for job in jobs}:
            try:
                require_backend(DecoderSettings(decoder=backend), self._node.render_node)
            except FramebusError as error:
                failures[backend] = error
        for job in jobs:
            with self._blaming(self._site.key_for(job.channel, "decoder")):
                if job.settings.decoder in failures:
                    raise failures[job.settings.decoder]
        return [job for job in jobs if job.settings.decoder not in failures]

    def _open_sources(self, jobs: list[Job], connect: bool) -> None:
        """Files and folders are always opened, since that disturbs nobody."""
        stored = [job for job in jobs if any(map(os.path.isfile, job.source.locations)) or job.source.kind == "images"]
        for job, found in describe_sources(jobs if connect else stored, self._node.render_node):
            with self._blaming(f"cameras.{job.channel}.source", "cannot be read"):
                description = found.result()
                if connect:
                    print(f"{job.channel}: {description}", flush=True)

    def _run_options(self, jobs: list[Job], configuration: Configuration) -> None:
        run = self._run
        with self._blaming("cameras"):
            files_at_once([] if self._options["cluster"] else jobs, run.jobs)
        with self._blaming("resume"):
            run.check()
            if run.resume and run.output_dir and configuration.default and self._detectors[configuration.default.model]:
                output_folder.check_resume(run.output_dir, jobs, self._options, configuration)
        with self._blaming("cluster"):
            check_cluster(self._options)
        with self._blaming("wait_for_subscriber"):
            self._node.check()
        with self._blaming("output_dir"):
            if run.output_dir:
                recordings.find([job for job in jobs if job.runs_for_ever], run)
                output_folder.check(run.output_dir, run.resume, jobs)

    def _endpoints(self) -> None:
        """An address that is in use is no fault: the site may be running while its next edit is checked."""
        node = self._node
        with self._blaming("bus"):
            if node.bus:
                _try_bus(Path(node.bus).absolute())
        with self._blaming("view_http"), suppress(AddressInUse):
            if self._run.view:
                listen_on(self._run.view_http).close()
        http = None
        with self._blaming("http"), suppress(AddressInUse):
            if node.http:
                listen_on(node.http).close()
                http = node.http
        with zmq.Context() as context:
            with self._blaming("secret_key" if node.secret_key else "allowed_keys"):
                Publisher(context, None, node.secret_key, node.allowed_keys).close()
            with (
                self._blaming("publish"),
                suppress(AddressInUse),
                Publisher(context, node.publish),
                self._blaming("http"),
            ):
                if http:  # it was free a moment ago, so only `publish` can be in its way
                    listen_on(http).close()

    def _models(self, configuration: Configuration) -> None:
        device, core = self._device(), ov.Core()
        for analysis in configuration.all_analyses:
            if analysis.model not in self._detectors:
                self._detectors[analysis.model] = self._load(core, device, analysis)
            if detector := self._detectors[analysis.model]:
                with self._blaming_option(analysis, "classes"):
                    Filter.of(analysis.filter, detector.labels, detector.name)
            for settings in {each.classifier for each in analysis.secondary} - self._classifiers.keys():
                with self._blaming_option(analysis, "secondary"):
                    self._classifiers[settings] = load_classifier(core, settings)
                    if device:
                        device.open_stage(settings).close()
            with self._blaming_option(analysis, "secondary"):
                if detector:
                    secondary_classes(detector, self._loaded_secondary(analysis))

    def _loaded_secondary(self, analysis: AnalysisSettings) -> list[tuple[Classifier, SecondarySettings]]:
        return [(model, each) for each in analysis.secondary if (model := self._classifiers.get(each.classifier))]

    def _where(self, camera: str, analysis: AnalysisSettings) -> None:
        """Checks the camera's `where` rules, unless its models have faults of their own."""
        site, detector = self._site, self._detectors[analysis.model]
        loaded = self._loaded_secondary(analysis)
        written = site.key_for(camera, "secondary")
        options = site.options if written == "secondary" else site.analysis_options[camera]
        is_unread = written in site.lines and "secondary" not in options
        if not detector or is_unread or len(loaded) < len(analysis.secondary):
            return
        with suppress(FramebusError):
            models = zip(loaded, secondary_classes(detector, loaded), strict=True)
            heads = [(head, classes) for (model, _), classes in models for head in model.heads]
            for kind, shapes in ("zones", site.rules[camera].zones), ("lines", site.rules[camera].lines):
                for name, shape in shapes.items():
                    for complaint in never_given(shape, detector.labels, heads):
                        key = f"cameras.{camera}.{kind}"
                        site.faults.append(site.fault(key, f"has {name}, whose `where` {complaint}"))

    def _device(self) -> Device | None:
        with self._blaming("device"):
            device = Device(self._node)
            with self._blaming("render_node" if self._node.render_node else "frames"):
                device.importer(Canvas(256, 256))
                return device
        return None

    def _load(self, core: ov.Core, device: Device | None, analysis: AnalysisSettings) -> Detector | None:
        """Loads the detector, noting each faulty option. None if it or its labels cannot be read."""
        model = analysis.model
        for key, parse in _MODEL_OPTIONS.items():
            value, model = getattr(model, key), replace(model, **{key: None})  # type: ignore[arg-type]
            with self._blaming_option(analysis, key):
                if value:
                    parse(value)
                    model = replace(model, **{key: value})
        detector = None
        with self._blaming_option(analysis, "model"):
            detector = load_detector(core, model)
            if device:
                device.open_stage(model).close()
        return detector if model.labels == analysis.model.labels else None

    @contextmanager
    def _blaming(self, key: str, verdict: str = "is wrong") -> Iterator[None]:
        try:
            yield
        except FramebusError as error:
            in_file = key in self._site.lines and key not in self._given
            self._site.faults.append(self._site.fault(key, f"{verdict}: {error}") if in_file else Fault(str(error)))

    @contextmanager
    def _blaming_option(self, analysis: AnalysisSettings, key: str) -> Iterator[None]:
        with self._blaming(analysis.origins[key].key if key in analysis.origins else ""):
            yield


def _try_bus(directory: Path) -> None:
    """Leave no folder behind, which would belong to the wrong user after `sudo framebus check`."""
    missing = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    try:
        Bus(str(directory))
    finally:
        for path in missing:
            with suppress(OSError, ValueError):
                path.rmdir()
