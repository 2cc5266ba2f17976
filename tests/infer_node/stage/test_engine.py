import openvino as ov
import pytest

from infer_node.settings import NodeSettings
from infer_node.stage.device import Device
from infer_node.stage.engine import Engine
from infer_node.stage.self_check.check import known_picture


def test_starting_a_batch_makes_no_request_since_that_would_wait_for_the_model(model, monkeypatch):
    requests, new_request = [], Engine.new_request
    monkeypatch.setattr(Engine, "new_request", lambda engine: requests.append(new_request(engine)) or requests[-1])
    settings = NodeSettings(model=str(model), batch_size=2)
    with Device(settings) as device:
        stage = device.open_stage(settings)
        monkeypatch.setattr(ov.CompiledModel, "create_infer_request", pytest.fail)
        with stage.importer.imported([known_picture(stage.importer.canvas, 0)]) as (picture,):
            for count in (1, 2):
                requests[0].start([picture] * count)
                assert requests[0].wait()
                requests[0].forget()
        stage.close()


def test_host_frames_reach_any_device_but_the_cpu_in_one_tensor(model, monkeypatch):
    """Given a list, an NVIDIA GPU computes on pixels of the batch before, now and then."""
    settings = NodeSettings(model=str(model), batch_size=4, device="HETERO:CPU", frames="memfd")
    monkeypatch.setattr(ov.InferRequest, "set_input_tensors", lambda *_: pytest.fail("it was given a list"))
    with Device(settings) as device:
        stage = device.open_stage(settings)
        stage.close()
    assert stage.warning == ""


@pytest.mark.parametrize(("device", "sizes"), [("CPU", [1, 1, 1]), ("HETERO:CPU", [3])])
def test_the_cpu_gets_no_padding_and_no_dynamic_shape(model, monkeypatch, device, sizes):
    compiled, compile_one = [], Engine._compile
    monkeypatch.setattr(Engine, "_compile", lambda *args: compiled.append(compile_one(*args)) or compiled[-1])
    settings = NodeSettings(model=str(model), batch_size=4, device=device, frames="memfd")
    with Device(settings) as opened:
        stage = opened.open_stage(settings)
        stage.close()
    queue = stage.scheduler.open(live=False)
    for frame in "abc":
        stage.scheduler.offer(queue, frame, 0)
    batches = iter(lambda: (stage.scheduler.take(1), stage.scheduler.request_finished())[0], [])
    assert [len(batch) for batch in batches] == sizes
    assert {each.input(0).shape[0] for each in compiled} == {1, 4}
