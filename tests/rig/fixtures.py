"""Builds the mock kernel driver, and runs things on it."""

import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.rig.trace import Trace
from tests.support.media import ROOT
from tests.support.processes import program

RENDER_NODE = "/dev/dri/renderD128"
FAST_PATH = ["--device", "GPU", "--frames", "dmabuf"]
_PACKAGES = {
    "libdrm-dev": "/usr/include/libdrm/i915_drm.h",
    "libva-dev": "/usr/include/va/va_vpp.h",
    "libva-drm2": "/usr/lib/x86_64-linux-gnu/libva-drm.so.2",
    "intel-media-va-driver": "/usr/lib/x86_64-linux-gnu/dri/iHD_drv_video.so",
    "libvpl2": "/usr/lib/x86_64-linux-gnu/libvpl.so.2",
    "libmfx-gen1.2": "/usr/lib/x86_64-linux-gnu/libmfx-gen.so.1.2",
    "intel-opencl-icd": "/etc/OpenCL/vendors/intel.icd",
}


@pytest.fixture(scope="session")
def mock_i915(tmp_path_factory):
    if missing := [package for package, path in _PACKAGES.items() if not Path(path).exists()]:
        pytest.skip(f"the Intel rig needs x86-64 (this is {platform.machine()}) and {', '.join(missing)}")
    library = tmp_path_factory.mktemp("rig") / "libmock_i915.so"
    sources = sorted(Path(__file__).with_name("mock_i915").glob("*.c"))
    flags = ["-O2", "-Wall", "-Wextra", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-pthread"]
    subprocess.run([program("gcc"), *flags, "-o", library, *sources, "-ldl"], check=True)
    return library


class Rig:
    def __init__(self, library, folder, spawn):
        self._spawn, self._trace = spawn, folder / "trace"
        self.wedge = folder / "wedge"
        self.env = {
            "LD_PRELOAD": library,
            "MOCK_I915_ROOT": folder / "root",
            "MOCK_I915_TRACE": self._trace,
            "MOCK_I915_WEDGE": self.wedge,
        }

    def trace(self):
        return Trace(self._trace.read_text())

    def start(self, function, *arguments, **options):
        """Call a test module's function in a process on the rig. Its arguments arrive as strings."""
        code = f"import sys, infer_node, {function.__module__} as m; m.{function.__name__}(*sys.argv[1:])"
        return self._spawn(sys.executable, "-c", code, *arguments, env=self.env | {"PYTHONPATH": ROOT}, **options)

    def call(self, function, *arguments):
        return self.start(function, *arguments).wait().stdout


@pytest.fixture
def rig(mock_i915, tmp_path, spawn):
    return Rig(mock_i915, tmp_path, spawn)


@dataclass(frozen=True)
class Route:
    """The options and environment for frames to go one way. Only the CPU's way has pixels to check."""

    node: list
    decoder: list
    env: dict
    pixels: bool

    @property
    def options(self):
        return [*self.node, *self.decoder]


@pytest.fixture(params=["cpu", "rig"])
def route(request):
    if request.param == "cpu":
        return Route([], [], {}, pixels=True)
    return Route([*FAST_PATH, "-bs", 2], ["--decoder", "vpl"], request.getfixturevalue("rig").env, pixels=False)
