"""Picks the kind of memory, once, at start-up."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import openvino as ov

from common.errors import FramebusError, UsageError
from common.geometry import Canvas
from common.render_nodes import intel_render_node
from infer_node.memory import Memory
from infer_node.memory.memfd import MemfdMemory
from infer_node.plan import Plan
from infer_node.settings import NodeSettings
from infer_node.vendor import gist

log = logging.getLogger(__name__)


@contextmanager
def open_memory(core: ov.Core, plan: Plan, canvas: Canvas, settings: NodeSettings) -> Iterator[Memory]:
    with ExitStack() as stack:
        memory: Memory = MemfdMemory(core, plan.device, canvas, settings.render_node)
        try:
            if settings.frames != "memfd":
                memory = _open_dmabuf(stack, core, plan.device, canvas, settings)
            log.info("frames: %s%s", memory.kind, f" on {memory.render_node}" if memory.kind == "dmabuf" else "")
        except (FramebusError, RuntimeError) as error:
            if settings.frames == "dmabuf":
                raise UsageError(f"--frames dmabuf cannot be had: {gist(error)}") from None
            log.info("frames: memfd (not dmabuf: %s)", gist(error))
        yield memory


def _open_dmabuf(stack: ExitStack, core: ov.Core, device: str, canvas: Canvas, settings: NodeSettings) -> Memory:
    if not re.fullmatch(r"GPU(\.\d+)?", device):
        raise FramebusError(f"it needs --device GPU, and the device is {device}")
    # A display that OpenCL does not know aborts the process, so make sure first.
    if "Intel" not in (name := core.get_property(device, "FULL_DEVICE_NAME")):
        raise FramebusError(f"it needs an Intel GPU, and {device} is {name}")
    from common.va import Display
    from infer_node.memory.dmabuf import DmabufMemory

    display = stack.enter_context(Display(settings.render_node or intel_render_node()))
    return DmabufMemory(core, display, canvas)
