"""The checks of `framebus doctor`. Each call into a driver runs in a subprocess, because a driver may crash."""

import os
import platform
import resource
from collections.abc import Iterator
from importlib.metadata import version

from common.bus.protocol import MAX_CHANNELS
from common.errors import FramebusError
from common.gpu.comparison import TOLERANCE
from common.gpu.render_nodes import RenderNode, open_render_node, render_nodes
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL
from common.process.isolated import call_isolated
from decoder_node.sources.network import srt
from framebus_tools.doctor import Finding, Verdict, decoding, inference, whole_path
from infer_node.memory import probe

_TIMEOUT_SECONDS = 60.0
_MAX_RELATIVE_ERROR = 0.05  # 16-bit floats give about 0.005
_PACKAGES = ("framebus", "openvino", "av", "pyzmq", "numpy")
_NEWER_DRIVERS = "install Intel's current drivers, and report it if that does not help"


def findings() -> Iterator[Finding]:
    yield from _system()
    nodes = [node for node in render_nodes() if node.intel]
    if not nodes:
        yield Finding("note", "Intel GPU", "none in /dev/dri", "if there is one, a container needs --device /dev/dri")
    usable = []
    for node in nodes:
        access = _access(node)
        yield access
        if access.verdict == "ok":
            usable.append(node)
            yield from _media(node.path)
    try:
        devices = call_isolated(_TIMEOUT_SECONDS, inference.devices)
    except FramebusError as error:
        yield Finding("problem", "OpenVINO", str(error), "reinstall openvino, or remove a broken OpenCL driver")
        return
    yield from _inference(devices, usable)
    yield whole_path.check(devices)


def _system() -> Iterator[Finding]:
    cores = len(os.sched_getaffinity(0))
    yield Finding("ok", "system", f"Linux {platform.release()}, {platform.machine()}, {cores} cores")
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield Finding("ok", "software", f"Python {platform.python_version()}, {packages}")
    limit, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], BASE_FDS + FDS_PER_CHANNEL * MAX_CHANNELS
    yield Finding(
        "ok" if limit >= needed else "note", "open files", f"up to {limit}", f"a full node needs ulimit -n {needed}"
    )
    try:
        codecs = call_isolated(_TIMEOUT_SECONDS, decoding.software_codecs)
        yield Finding(
            "ok" if codecs == list(decoding.CODECS) else "problem", "software decode", ", ".join(codecs), "reinstall av"
        )
    except FramebusError as error:
        yield Finding("problem", "software decode", str(error), "reinstall av")
    try:
        srt.load()
        yield Finding("ok", "SRT", "libsrt is installed")
    except FramebusError as error:
        yield Finding("note", "SRT", str(error))


def _access(node: RenderNode) -> Finding:
    try:
        os.close(open_render_node(node.path))
    except FramebusError as error:
        return Finding("problem", node.path, str(error))
    return Finding(
        "ok", node.path, f"Intel {node.pci_id}, kernel driver {node.driver}, group {os.stat(node.path).st_gid}"
    )


def _media(render_node: str) -> Iterator[Finding]:
    try:
        yield Finding("ok", "media driver", call_isolated(_TIMEOUT_SECONDS, decoding.media_driver, render_node))
        call_isolated(_TIMEOUT_SECONDS, decoding.start_vpl, render_node)
    except FramebusError as error:
        yield Finding(
            "problem", "oneVPL", str(error), "install libva-drm2, intel-media-va-driver, libvpl2, libmfx-gen1.2"
        )
        return
    for codec, live in [*((codec, False) for codec in decoding.CODECS), ("H.264", True)]:  # live, we sort the frames
        subject = f"{'live ' * live}{codec} on the GPU"
        try:
            levels = call_isolated(_TIMEOUT_SECONDS, decoding.compare, codec, render_node, live)
        except FramebusError as error:
            yield Finding("note", subject, str(error), "software decodes it; intel-media-va-driver-non-free may add it")
        else:
            verdict: Verdict = "ok" if levels <= TOLERANCE else "problem"
            yield Finding(verdict, subject, f"differs from software by {levels:.1f} levels", _NEWER_DRIVERS)


def _inference(devices: dict[str, str], nodes: list[RenderNode]) -> Iterator[Finding]:
    for device, name in devices.items():
        try:
            share = call_isolated(_TIMEOUT_SECONDS, inference.relative_error, device)
            good, detail = share <= _MAX_RELATIVE_ERROR, f"differs from the CPU in f32 by {share:.1%}"
        except FramebusError as error:
            good, detail = False, str(error)
        yield Finding("ok" if good else "problem", f"inference on {device}", f"{name}; {detail}", _NEWER_DRIVERS)
    if nodes and not any(device.startswith("GPU") and "Intel" in name for device, name in devices.items()):
        yield Finding("problem", "inference on GPU", "OpenVINO finds no Intel GPU", "install intel-opencl-icd")
        return
    for node in nodes:
        try:
            call_isolated(probe.TIMEOUT_SECONDS, probe.probe_dmabuf, node.path, inference.CANVAS)
            yield Finding("ok", "dmabuf frames", f"pixels survive export, import and a model on {node.path}")
        except FramebusError as error:
            yield Finding("problem", "dmabuf frames", str(error), f"--frames auto avoids them; {_NEWER_DRIVERS}")
