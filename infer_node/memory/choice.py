"""Picks the GPU and the kind of memory, once, at start-up."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import openvino as ov

from common.errors import FramebusError, UsageError
from common.geometry import Canvas
from common.gpu.render_nodes import intel_render_node, open_render_node
from common.process.isolated import call_isolated
from infer_node.memory import probe
from infer_node.memory.interface import Memory
from infer_node.memory.memfd import MemfdMemory
from infer_node.openvino_errors import summarise
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)


@contextmanager
def open_memory(core: ov.Core, device: str, canvas: Canvas, settings: NodeSettings) -> Iterator[Memory]:
    render_node = settings.render_node
    if render_node:
        try:
            os.close(open_render_node(render_node))
        except FramebusError as error:
            raise UsageError(str(error)) from None
    with ExitStack() as stack:
        memory: Memory | None = None
        try:
            _require_intel_gpu(core, device)
            render_node = render_node or intel_render_node(pci_slot(core, device))
            if settings.frames != "memfd":
                memory = _open_dmabuf(stack, core, render_node, canvas, prove=settings.frames == "auto")
            why_not = ""
        except (FramebusError, RuntimeError) as error:
            if settings.frames == "dmabuf":
                raise UsageError(f"--frames dmabuf is not available: {summarise(error)}") from None
            why_not = f" (not dmabuf: {summarise(error)})" if settings.frames == "auto" else ""
        log.info("frames: %s", f"dmabuf on {render_node}" if memory else f"memfd{why_not}")
        yield memory or MemfdMemory(core, device, render_node)


def pci_slot(core: ov.Core, device: str) -> str | None:
    """OpenVINO and the kernel number GPUs differently, so they are matched by where they are plugged in."""
    with suppress(RuntimeError, TypeError, AttributeError):
        info = core.get_property(device, "DEVICE_PCI_INFO")
        if info.bus or info.device:
            return f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}.{info.function:x}"
    if device not in ("GPU", "GPU.0"):
        raise FramebusError(f"the driver does not say where {device} is, so name it with --render-node")
    return None


def _require_intel_gpu(core: ov.Core, device: str) -> None:
    """Call it before opening a VA display, because one that OpenCL does not know aborts the process."""
    if not re.fullmatch(r"GPU(\.\d+)?", device):
        raise FramebusError(f"it needs --device GPU, and the device is {device}")
    if "Intel" not in (name := core.get_property(device, "FULL_DEVICE_NAME")):
        raise FramebusError(f"it needs an Intel GPU, and {device} is {name}")


def _open_dmabuf(stack: ExitStack, core: ov.Core, render_node: str, canvas: Canvas, prove: bool) -> Memory:
    from common.gpu.va import Display
    from infer_node.memory.dmabuf import DmabufMemory

    @cache
    def check(canvas: Canvas) -> None:
        """Each later model's canvas is probed too, since pitches and tiling depend on the size."""
        try:
            if prove:
                call_isolated(probe.TIMEOUT_SECONDS, probe.probe_dmabuf, render_node, canvas)
        except FramebusError as error:
            raise FramebusError(f"the probe failed: {error}") from None

    check(canvas)
    return DmabufMemory(core, stack.enter_context(Display(render_node)), check)
