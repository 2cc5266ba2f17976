import socket

import numpy as np

from common.bus import control, protocol
from common.bus.layout import Planes
from common.gpu.va import Display
from common.gpu.va.abi import VA, ffi
from tests.rig.fixtures import RENDER_NODE
from tests.support import headers

HEADERS = ["va/va.h", "va/va_drmcommon.h", "va/va_vpp.h"]
SIZES = [(256, 256), (300, 300), (320, 240), (448, 256)]


def test_the_binding_matches_the_headers():
    checks = headers.assertions(ffi, {name: int(value) for name, value in VA.__members__.items()})
    assert "offsetof(VADRMPRIMESurfaceDescriptor, layers[0].pitch) == 124" in checks
    assert headers.compile_errors(HEADERS, checks) == ""


def test_a_mismatch_would_be_noticed():
    assert "static assertion failed" in headers.compile_errors(HEADERS, ["sizeof(VAImage) == 1"])


def noise(width, height):
    random = np.random.default_rng(width)
    return Planes(*(random.integers(0, 256, (rows, width), np.uint8) for rows in (height, height // 2)))


def export_noise(fd):
    with Display(RENDER_NODE) as display, socket.socket(fileno=int(fd)) as sock:
        for size in SIZES:
            with display.create_surface(*size) as surface, surface.exported() as (dmabuf, layout):
                surface.write(noise(*size))
                control.send(sock, protocol.Announce(0, 0, layout), dmabuf)


def import_noise(fd):
    with Display(RENDER_NODE) as display, socket.socket(fileno=int(fd)) as sock:
        for size in SIZES:
            with control.receive(sock) as (announce, fds):
                announce.layout.check()
                surface = display.import_surface(fds[0], announce.layout)
            with surface:
                print(all(map(np.array_equal, surface.read(*size), noise(*size))))


def test_pixels_written_by_the_cpu_survive_export_and_import_and_their_makers_death(rig):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        rig.start(export_noise, ours.fileno(), pass_fds=[ours.fileno()]).wait()
        importer = rig.start(import_noise, theirs.fileno(), pass_fds=[theirs.fileno()]).wait()
    assert importer.stdout.split() == ["True"] * len(SIZES)
