"""Finding and opening a GPU's device file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from common.errors import FramebusError
from common.sanitize import redact

DEVICES, SYSFS = Path("/dev/dri"), Path("/sys/class/drm")
_INTEL = "0x8086"


@dataclass(frozen=True)
class RenderNode:
    path: str
    intel: bool
    pci_slot: str
    pci_id: str
    driver: str


def render_nodes() -> list[RenderNode]:
    nodes = []
    for name in sorted(os.listdir(DEVICES)) if os.path.isdir(DEVICES) else ():
        with suppress(OSError):  # not a render node, or not on PCI
            device = SYSFS / name / "device"
            facts = dict(line.split("=", 1) for line in (device / "uevent").read_text().splitlines() if "=" in line)
            intel = (device / "vendor").read_text().strip() == _INTEL
            if name.startswith("renderD"):
                details = (facts.get(key, "") for key in ("PCI_SLOT_NAME", "PCI_ID", "DRIVER"))
                nodes.append(RenderNode(str(DEVICES / name), intel, *details))
    return nodes


def intel_render_node(pci_slot: str | None = None) -> str:
    """The render node of the Intel GPU in `pci_slot`, or of the first Intel GPU if no slot is given."""
    for node in render_nodes():
        if node.intel and pci_slot in (None, node.pci_slot):
            return node.path
    raise FramebusError(f"no Intel GPU in {DEVICES}" + (f" is at {pci_slot}" if pci_slot else ""))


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
        others = "".join(f"; there is {node.path}, of group {os.stat(node.path).st_gid}" for node in render_nodes())
        raise FramebusError(
            f"cannot open {redact(path)}: {error.strerror} (a container needs --device /dev/dri){others}"
        ) from None
