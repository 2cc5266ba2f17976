"""Finding and opening a GPU's device file."""

import os
from contextlib import suppress
from pathlib import Path

from common.errors import FramebusError

_INTEL = "0x8086"


def intel_render_node() -> str:
    """The first render node that belongs to an Intel GPU."""
    with suppress(OSError):
        for name in sorted(os.listdir("/dev/dri")):
            vendor = Path("/sys/class/drm", name, "device/vendor")
            if name.startswith("renderD") and vendor.read_text().strip() == _INTEL:
                return f"/dev/dri/{name}"
    raise FramebusError("no Intel GPU in /dev/dri")


def open_render_node(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR)
    except PermissionError:
        group = os.stat(path).st_gid
        raise FramebusError(
            f"no permission to open {path}, which belongs to group {group}: "
            f"join it (sudo usermod -aG {group} $USER), or give the container --group-add {group}"
        ) from None
    except OSError as error:
        raise FramebusError(f"cannot open {path}: {error.strerror} (a container needs --device /dev/dri)") from None
