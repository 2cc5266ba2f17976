"""The self-check and its fallbacks. The faults are put into a device that is really the CPU."""

import logging

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from common.bus.layout import Planes
from common.errors import UsageError
from infer_node.memory.memfd import MemfdImporter, MemfdMemory
from infer_node.settings import ClassifierSettings, NodeSettings
from infer_node.stage import engine
from infer_node.stage.device import Device
from infer_node.stage.self_check import check as self_check
from infer_node.stage.self_check.boxes import disagreement
from tests.support import media
from tests.support.detections import detections

STAND_IN = "HETERO:CPU"
ATTRIBUTES = "models/vehicle-attributes-recognition-barrier-0039"


@pytest.fixture
def open_stage(caplog):
    caplog.set_level(logging.WARNING)

    def open_(model, secondary=False, **options):
        settings = NodeSettings(**{"model": str(model), "batch_size": 4, "frames": "memfd", **options})
        with Device(settings) as device:
            stage = device.open_stage(ClassifierSettings(model=str(model)) if secondary else settings)
            stage.close()
            return stage

    return open_


@pytest.fixture
def spoil(monkeypatch):
    """spoil(fault) makes the stand-in device run `fault(engine, run, buffers)` instead of `run(buffers)`."""
    run = engine.Engine.run

    def install(fault):
        def faulty(self, buffers):
            if self.plan.device != STAND_IN:
                return run(self, buffers)
            return fault(self, lambda chosen: run(self, chosen), list(buffers))

        monkeypatch.setattr(engine.Engine, "run", faulty)

    return install


def swapped_places(_, run, buffers):
    return run([*buffers[:-2], *buffers[:-3:-1]])


def one_picture_for_all(_, run, buffers):
    return run(buffers[:1] * len(buffers))


def respoilt(change):
    def fault(engine, run, buffers):
        canvas = engine.importer.canvas
        planes = [Planes(*(tensor.data.reshape(-1, canvas.width) for tensor in each.tensors)) for each in buffers]
        with engine.importer.imported(change(planes)) as spoilt:
            return run(spoilt)

    return fault


def nans(_, run, buffers):
    return [np.full_like(output, np.nan) for output in run(buffers)]


FAULTS = {
    "swapped places": (swapped_places, "picture 3 of a batch of 4 gets the boxes of picture 4"),
    "one picture for all": (one_picture_for_all, "picture 2 of a batch of 4 gets the boxes of picture 1"),
    "swapped U and V": (respoilt(lambda all_: map(self_check._swap_u_and_v, all_)), "with U and V swapped"),
    "another's UV": (respoilt(lambda all_: [Planes(each.y, all_[0].uv) for each in all_]), "batch of 4"),
    "a blank last place": (respoilt(lambda all_: [*all_[:-1], Planes(*(0 * plane for plane in all_[0]))]), "differ"),
    "NaN": (nans, "NaN"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_under_a_real_model_is_a_loud_warning_if_the_frames_were_named(open_stage, spoil, caplog, fault):
    spoil(FAULTS[fault][0])
    stage = open_stage(media.vehicle_model(), device=STAND_IN, precision="f32")
    assert stage.warning.startswith("RESULTS MAY BE WRONG: vehicle-detection-0200 fails its self-check on HETERO:CPU")
    assert FAULTS[fault][1] in stage.warning
    assert stage.warning in caplog.text


@pytest.mark.parametrize("fault", ["swapped places", "swapped U and V", "a blank last place", "NaN"])
def test_a_fault_under_a_secondary_model_is_found_too(open_stage, spoil, fault):
    spoil(FAULTS[fault][0])
    stage = open_stage(media.data(ATTRIBUTES), secondary=True, device=STAND_IN, precision="f32")
    assert stage.warning.startswith("RESULTS MAY BE WRONG: vehicle-attributes-recognition-barrier-0039 fails its self-")
    assert FAULTS[fault][1].replace("the boxes of", "the answer for") in stage.warning


@pytest.mark.parametrize(("error", "falls_back"), [(0.03, False), (0.5, True)])
def test_a_secondary_model_goes_to_f32_for_more_than_rounding(open_stage, spoil, caplog, error, falls_back):
    spoil(lambda engine, run, buffers: [output + (0 if engine.plan.f32 else error) for output in run(buffers)])
    assert open_stage(media.data(ATTRIBUTES), secondary=True, device=STAND_IN).warning == ""
    assert ("So it runs on HETERO:CPU in f32" in caplog.text) == falls_back


@pytest.mark.parametrize("name", ["vehicle-detection-0200/FP16", "deimv2-atto"])
def test_real_models_pass_in_the_cpus_own_precision(open_stage, caplog, name):
    assert open_stage(media.data(f"models/{name}"), batch_size=2).warning == caplog.text == ""


def test_auto_goes_to_f32_if_that_mends_it(open_stage, spoil, model, caplog):
    spoil(lambda engine, run, buffers: run(buffers) if engine.plan.f32 else nans(engine, run, buffers))
    stage = open_stage(model, device=STAND_IN)
    assert stage.warning == ""
    assert "NaN or infinity. So it runs on HETERO:CPU in f32" in caplog.text


def test_auto_ends_on_the_cpu_and_the_status_says_so(open_stage, spoil, model):
    spoil(swapped_places)
    stage = open_stage(model, device=STAND_IN, frames="auto")
    assert stage.summary.startswith("squares on CPU")
    assert "gets the boxes of picture 4. So it runs on CPU" in stage.warning


def test_a_secondary_model_that_the_device_cannot_compile_runs_on_the_cpu(open_stage, model, monkeypatch):
    def compile_(memory, *arguments, real=MemfdMemory.compile):
        if memory._device == STAND_IN:
            raise RuntimeError("no kernel")
        return real(memory, *arguments)

    monkeypatch.setattr(MemfdMemory, "compile", compile_)
    stage = open_stage(media.data(ATTRIBUTES), secondary=True, device=STAND_IN, frames="auto")
    assert "no kernel. So it runs on CPU" in stage.warning
    with pytest.raises(UsageError, match="cannot compile squares"):
        open_stage(model, device=STAND_IN, frames="auto")


def test_auto_gives_up_batches_if_only_they_are_wrong(open_stage, model, monkeypatch):
    run = engine.Engine.run
    monkeypatch.setattr(engine.Engine, "run", lambda self, buffers: run(self, buffers[::-1]))
    stage = open_stage(model, frames="auto")
    assert (stage.scheduler.batch_size, stage.warning) == (1, "")


def test_auto_leaves_memory_that_spoils_pixels_but_keeps_the_device(open_stage, model, monkeypatch, caplog):
    class Tiled(MemfdImporter):
        def imported(self, pictures):
            return super().imported([Planes(y.T.reshape(y.shape), uv) for y, uv in pictures])

    def importer(device, canvas):
        memory = MemfdMemory(device._core, STAND_IN)
        memory.kind = "dmabuf"
        return Tiled(memory, canvas)

    monkeypatch.setattr(Device, "importer", importer)
    stage = open_stage(model, device=STAND_IN, frames="auto")
    assert (stage.importer.memory.kind, stage.warning) == ("memfd", "")
    assert "the pixels came back wrong" in caplog.text
    assert "So it runs on HETERO:CPU with memfd frames" in caplog.text


def test_a_model_that_sees_nothing_in_the_pictures_is_judged_by_their_pixels(open_stage, tmp_path, monkeypatch):
    image = ops.parameter([1, 3, 64, 64], np.float32)
    rows = ops.reshape(ops.reduce_min(image, [1, 2, 3]), [1, 1, 1, 1], False) * np.zeros((1, 1, 1, 7), np.float32)
    blind = media.save(ov.Model([rows], [image]), tmp_path / "blind.xml")
    assert open_stage(blind, batch_size=1, device=STAND_IN).warning == ""
    imported = MemfdImporter.imported
    monkeypatch.setattr(MemfdImporter, "imported", lambda self, pictures: imported(self, pictures[::-1]))
    assert "the pixels came back wrong" in open_stage(blind, batch_size=1, device=STAND_IN).warning


def test_a_model_that_openvino_caches_wrongly_is_compiled_anew(open_stage, tmp_path, caplog):
    """From OpenVINO 2026.5's cache, it finds a hundred vehicles in any picture."""
    path = media.data("models/vehicle-license-plate-detection-barrier-0106/FP16-INT8")
    for _ in range(2):
        stage = open_stage(path, batch_size=1, precision="f32", cache_dir=str(tmp_path))
        assert (stage.warning, "from the cache" in stage.summary) == ("", False)
    assert "So it runs on CPU in f32 with memfd frames, batch 1, compiled anew" in caplog.text


def test_the_reference_is_kept_until_it_is_outdated(open_stage, model, tmp_path, monkeypatch):
    open_stage(model, cache_dir=str(tmp_path))
    compute, calls = self_check.SelfCheck._compute_reference, []
    monkeypatch.setattr(self_check.SelfCheck, "_compute_reference", lambda self: calls.append(1) or compute(self))
    assert (open_stage(model, cache_dir=str(tmp_path)).warning, calls) == ("", [])
    picture = self_check.known_picture
    monkeypatch.setattr(self_check, "known_picture", lambda canvas, seed: picture(canvas, seed + 1))
    assert (open_stage(model, cache_dir=str(tmp_path)).warning, calls) == ("", [1])


def test_every_batch_size_is_checked_again_when_it_comes_from_the_cache(open_stage, model, tmp_path, monkeypatch):
    options, run = {"batch_size": 8, "precision": "f32", "cache_dir": str(tmp_path)}, engine.Engine.run
    assert [open_stage(model, **options).summary.count("from the cache") for _ in range(2)] == [0, 1]

    def last_place_wrong(self, buffers):
        return run(self, [*buffers[:7], buffers[0]] if self.from_cache and len(buffers) == 8 else buffers)

    monkeypatch.setattr(engine.Engine, "run", last_place_wrong)
    stage = open_stage(model, **options)
    assert (stage.warning, "from the cache" in stage.summary) == ("", False)


def test_disagreement_ignores_order_and_rows_at_the_models_own_cut():
    car, bus, faint = [0, 0.9, 0, 0, 0.5, 0.5], [1, 0.89, 0.5, 0.5, 1, 1], [0, 0.251, 0.2, 0.6, 0.3, 0.9]
    assert disagreement(detections(car, bus), detections(bus, car)) == pytest.approx(0)
    assert disagreement(detections(faint), detections(faint)[:0], floor=0.25) < 0.1
    assert disagreement(detections(car), detections(car)[:0], floor=0.25) > 0.9
    assert disagreement(detections(car), detections([1, *car[1:]])) > 0.9
