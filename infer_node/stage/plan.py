"""From the device string and the preset to what OpenVINO is asked for."""

import logging
import os
import re
from dataclasses import dataclass, replace

import openvino as ov

from common.errors import FramebusError, UsageError
from common.gpu.render_nodes import intel_render_node, open_render_node
from infer_node.settings import MAX_REQUESTS, NodeSettings

log = logging.getLogger(__name__)

# Batch size and streams for throughput, from `framebus tune`. The values for other GPUs are estimates.
_NVIDIA, _OTHER_GPU, _NO_GPU = (16, 4), (8, None), (1, None)
_CROPS_ON_CPU = 4  # a crop is so cheap that a request of its own would add a fifth to its cost
_BATCH_WAIT_MS = {"throughput": 20.0, "latency": 0.0}
_F32 = {"INFERENCE_PRECISION_HINT": "f32"}
_VIRTUAL_DEVICES = {"AUTO", "BATCH", "HETERO", "MULTI"}


@dataclass(frozen=True)
class Plan:
    """On NVIDIA's driver the GPU plugin `lacks_f16`: it has no kernel for 16-bit floats, not even to widen them."""

    device: str
    batch_size: int
    batch_wait: float
    requests: int | None
    properties: dict[str, object]
    requests_per_stream: int = 2
    lacks_f16: bool = False

    @property
    def f32(self) -> bool:
        return _F32.items() <= self.properties.items()

    def in_f32(self) -> "Plan":
        return replace(self, properties=self.properties | _F32)

    def uncached(self) -> "Plan":
        return replace(self, properties=self.properties | {"CACHE_DIR": ""})

    def for_batch(self, fixed: int | None) -> "Plan":
        """The plan for a model that runs at only the `fixed` batch size, if there is one."""
        if fixed is None or fixed == self.batch_size:
            return self
        log.warning("this model cannot be given another batch size, so it runs at batch %d, with more requests", fixed)
        requests = self.requests and min(MAX_REQUESTS, self.requests * -(-self.batch_size // fixed))
        return replace(self, batch_size=fixed, requests=requests, requests_per_stream=4)


def make_plan(core: ov.Core, settings: NodeSettings) -> Plan:
    """Also sets the streams and threads of each device that the string names, on `core`."""
    device = re.sub(r"\s", "", settings.device).upper()
    names = _physical_devices(core, device)
    batch_size, streams = _default_batch_and_streams(core, device) if settings.mode == "throughput" else _NO_GPU
    for name in names:
        core.set_property(name, _device_properties(name, settings.streams or streams, settings))

    wait_ms = _BATCH_WAIT_MS[settings.mode] if settings.batch_wait_ms is None else settings.batch_wait_ms
    properties: dict[str, object] = {"PERFORMANCE_HINT": settings.mode.upper()}
    if settings.precision == "f32":
        properties |= _F32
    if device.startswith("BATCH:"):  # OpenVINO gathers single frames into batches itself
        if settings.batch_size and "(" not in device:
            device += f"({settings.batch_size})"
        properties["AUTO_BATCH_TIMEOUT"] = str(round(wait_ms))
        return Plan(device, 1, 0.0, settings.requests, properties)
    # Left on, the throughput hint would form batches of its own, and wait a second for each batch.
    properties["ALLOW_AUTO_BATCHING"] = False
    plan = Plan(device, settings.batch_size or batch_size, wait_ms / 1000, settings.requests, properties)
    return replace(plan, lacks_f16=on_nvidia(core, device))


def plan_for_crops(plan: Plan, settings: NodeSettings) -> Plan:
    """The plan for a secondary model. On the CPU a short batch costs only its crops, so it does not wait to fill."""
    if plan.device != "CPU" or settings.mode != "throughput" or settings.batch_size:
        return plan
    return replace(plan, batch_size=_CROPS_ON_CPU, batch_wait=(settings.batch_wait_ms or 0) / 1000)


def on_nvidia(core: ov.Core, device: str) -> bool:
    return bool(re.fullmatch(r"GPU(\.\d+)?", device)) and "NVIDIA" in core.get_property(device, "FULL_DEVICE_NAME")


def _default_batch_and_streams(core: ov.Core, device: str) -> tuple[int, int | None]:
    return _NVIDIA if on_nvidia(core, device) else _OTHER_GPU if device.startswith("GPU") else _NO_GPU


def _physical_devices(core: ov.Core, device: str) -> list[str]:
    if device == "CPU":  # asking what else there is would load every plugin and driver
        return [device]
    available: list[str] = core.available_devices
    names = [name for name in re.findall(r"(?<![-\w(])[A-Z][\w.]*", device) if name not in _VIRTUAL_DEVICES]
    for name in names if names or device.startswith("AUTO") else [device]:
        if not any(name in (have, have.partition(".")[0], f"{have}.0") for have in available):
            raise UsageError(f"OpenVINO finds no device {name!r} here, only {', '.join(available)}{_why_no_gpu(name)}")
    return names or available


def _why_no_gpu(name: str) -> str:
    if not name.startswith("GPU"):
        return ""
    try:
        os.close(open_render_node(intel_render_node()))
    except FramebusError as error:
        return f": {error}. See `framebus doctor`"
    return ": is intel-opencl-icd installed? See `framebus doctor`"


def _device_properties(name: str, streams: int | None, settings: NodeSettings) -> dict[str, object]:
    properties: dict[str, object] = {}
    if streams and name.startswith(("CPU", "GPU")):
        properties["NUM_STREAMS"] = str(streams)
    if name == "CPU":
        properties["ENABLE_CPU_PINNING"] = False  # the decoders need the same cores
        if settings.threads:
            properties["INFERENCE_NUM_THREADS"] = settings.threads
    return properties
