"""What secondary models cost: a crop on the CPU, and the detector with one on a GPU, against the bare models."""

import statistics
from collections.abc import Iterator

import numpy as np
import openvino as ov

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import Period, ceiling, framebus, watch, watch_in_turns
from benchmarks.rows import NoAnswer, Row, answered, unanswered
from testkit import synthetic

_VEHICLES = "vehicle-attributes-recognition-barrier-0039"
_MODELS = _VEHICLES, "person-attributes-recognition-crossroad-0230", "person-reidentification-retail-0288"
_BOXES, _SIDES, _CHANNELS = 20, (60, 300), 16


def crops(config: BenchmarkConfig) -> Iterator[Row]:
    """A crop's cost is all that a run with the model uses beyond a run without, in every process."""
    random, size = np.random.default_rng(0), np.array([1920, 1080])
    sides = random.uniform(*_SIDES, (_BOXES, 2))
    corners = random.uniform(0, size - sides)
    boxes = np.hstack([corners / size, (corners + sides) / size])
    ov.save_model(synthetic.fixed_boxes(boxes), detector := config.folder / "boxes.xml")
    plain = framebus([clip := config.clip("1080p", 20)] * 2, "-m", detector, "--loop")
    for name in _MODELS:
        work, model = f"A crop for {name}, CPU time", config.model(name)
        runs = {
            "without": (plain, 2),
            "framebus": ([*plain, "--secondary", model], 2),
            **{f"the bare model, batch {size}": (_bare(clip, model, "CPU", size, streams=2), 1) for size in (1, 4)},
        }
        found = yield from answered(work, watch_in_turns(runs, config.seconds, config.rounds))
        if len(found) == len(runs):
            times = {case: np.array([each.cpu_microseconds for each in found[case]]) for case in runs}
            costs = (times.pop("framebus") - times.pop("without")) / _BOXES
            best = min(times, key=lambda case: np.median(times[case]))
            yield Row(work, best, "µs", times[best].tolist())
            yield Row(work, "framebus", "µs", costs.tolist(), f"{np.median(costs / times[best]):.2f}× the bare model")


def chain(config: BenchmarkConfig) -> Iterator[Row]:
    """The bound is a card that does nothing but take turns at the two bare models."""
    work, clip, secondary = (
        f"{_CHANNELS} × 1080p, every frame and crop",
        config.clip("1080p", 40),
        config.model(_VEHICLES),
    )
    ours = framebus([clip] * _CHANNELS, "-m", config.model(), "--secondary", secondary, "--device", "GPU")
    runs = {
        "the bare detector": ceiling(clip=clip, channels=0, model=config.model(), device="GPU", batch=16, streams=4),
        "the bare secondary model": _bare(clip, secondary, "GPU", batch=16, streams=4),
        "framebus": ours,
        **{f"framebus, `--decoder {name}`": [*ours, "--decoder", name] for name in ("nvdec", "software")},
    }
    bare: list[float] = []
    for case, command in runs.items():
        is_bare = not case.startswith("framebus")
        try:
            periods = watch(command, 1 if is_bare else _CHANNELS, config.seconds, periods=config.rounds)
        except NoAnswer as error:
            yield unanswered(work, case, error)
            continue
        rates = [period.rate for period in periods]
        bare += [statistics.median(rates)] * is_bare
        notes = "" if is_bare or len(bare) < 2 else _against(periods, *bare)
        yield Row(work, case, "crops/s" if "secondary" in case else "frames/s", rates, notes)


def _against(periods: list[Period], frame_rate: float, crop_rate: float) -> str:
    results = [result for period in periods for _, result in period.results()]
    each = statistics.fmean(sum("attributes" in item for item in result["objects"]) for result in results)
    share = statistics.median(period.rate for period in periods) * (1 / frame_rate + each / crop_rate)
    cores = statistics.median(period.cpu_seconds / period.seconds for period in periods)
    return f"{each:.2f} crops a frame; {cores:.1f} cores; {share:.1%} of the two bare models"


def _bare(clip: object, model: str, device: str, batch: int, streams: int) -> list[str]:
    return ceiling(clip=clip, channels=0, model=model, device=device, batch=batch, streams=streams, secondary=True)
