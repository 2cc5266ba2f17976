"""The oneVPL binding, on the real runtime. Statuses that the rig never gives are put in its mouth."""

import json
from contextlib import closing

import pytest

from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.va import Display
from decoder_node.backends.vpl import session as session_module
from decoder_node.backends.vpl.abi import MFX, Status, ffi
from decoder_node.backends.vpl.access_units import AccessUnits, seconds
from decoder_node.backends.vpl.decoder import Decoder
from decoder_node.backends.vpl.scaler import Colours, Scaler
from decoder_node.backends.vpl.session import Session
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.placement import Placement
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from tests.rig.fixtures import RENDER_NODE
from tests.support import headers

DECODE, VPP = "MFXVideoDECODE_DecodeFrameAsync", "MFXVideoVPP_ProcessFrameAsync"


def test_the_binding_matches_the_headers():
    constants = {f"MFX_{name}": int(value) for name, value in (MFX.__members__ | Status.__members__).items()}
    checks = headers.assertions(ffi, constants)
    assert "offsetof(mfxVideoParam, vpp.Out.CropW) == 160" in checks
    assert headers.compile_errors(["vpl/mfx.h", "vpl/mfxjpeg.h"], checks) == ""


class ScriptedLibrary:
    """The real library, except that `times` calls of one function, after the first few, get `status`."""

    def __init__(self, lib, function, status, times):
        self._lib, self._function, self._script = lib, function, [None] * 5 + [status] * times

    def __getattr__(self, name):
        def call(*arguments):
            status = self._script.pop(0) if name == self._function and self._script else None
            return getattr(self._lib, name)(*arguments) if status is None else status

        return call


def transcode(path, function, status, times, hold):
    session_module.TIMEOUT_SECONDS = 0.5
    canvas, stamps, held, damage, error = Canvas(64, 64), [], [], [], None
    with (
        Display(RENDER_NODE) as display,
        Session(display) as session,
        Video(Source.parse(path), DecoderSettings(), print) as video,
    ):
        session._lib = ScriptedLibrary(session._lib, function, int(status), int(times))
        decoder, scaler = Decoder(session, MFX.CODEC_AVC, lambda: damage.append(1), lambda: None), None
        try:
            with closing(decoder.surfaces(AccessUnits(video, video.packets()))) as surfaces:
                for surface in surfaces:
                    placement = Placement.of(320, 240, 1, Orientation(), canvas)
                    scaler = scaler or Scaler(session, surface, Colours(False, False), placement, slots=4)
                    held.append(scaler.scale(surface))
                    assert len({output.id for output in held}) == len(held), "a held surface was reused"
                    stamps.append(seconds(surface.pointer.Data.TimeStamp))
                    if len(held) > int(hold):
                        held.pop(0).close()
        except FramebusError as caught:
            error = f"{type(caught).__name__}: {caught}"
        for output in held:
            output.close()
    print(json.dumps({"stamps": stamps, "damage": len(damage), "error": error}))


@pytest.fixture
def outcome(rig, clip):
    def run(function=DECODE, status=0, times=0, hold=3):
        return json.loads(rig.call(transcode, clip(0, 60), function, int(status), times, hold))

    return run


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (DECODE, Status.WRN_DEVICE_BUSY),
        (DECODE, Status.ERR_MORE_SURFACE),
        (DECODE, Status.WRN_VIDEO_PARAM_CHANGED),
        (DECODE, Status.WRN_ALLOC_TIMEOUT_EXPIRED),
        (VPP, Status.WRN_DEVICE_BUSY),
        (VPP, Status.ERR_MORE_SURFACE),
        (VPP, Status.WRN_ALLOC_TIMEOUT_EXPIRED),
        (VPP, Status.WRN_IN_EXECUTION),
    ],
)
def test_a_passing_status_loses_no_frame_and_keeps_display_order(outcome, function, status):
    result = outcome(function, status, times=3)
    assert result == {"stamps": pytest.approx([index / 25 for index in range(60)]), "damage": 0, "error": None}


@pytest.mark.parametrize(
    ("function", "status", "times", "error"),
    [
        (DECODE, Status.ERR_DEVICE_LOST, 1, "DeviceLost"),
        (DECODE, Status.ERR_GPU_HANG, 1, "DeviceLost"),
        (VPP, Status.ERR_DEVICE_FAILED, 1, "DeviceLost"),
        (DECODE, Status.WRN_DEVICE_BUSY, 10_000, "DeviceLost"),
        (DECODE, Status.ERR_REALLOC_SURFACE, 1, "VplError"),
    ],
)
def test_a_lasting_status_is_an_error_that_names_it(outcome, function, status, times, error):
    result = outcome(function, status, times)["error"]
    assert result.startswith(error)
    assert status.name in result


def test_incompatible_parameters_drain_the_decoder_and_restart_it_at_the_next_header(outcome):
    result = outcome(DECODE, Status.ERR_INCOMPATIBLE_VIDEO_PARAM, times=1)
    assert result["error"] is None
    assert result["stamps"][0] == 0
    assert result["stamps"][-35:] == pytest.approx([index / 25 for index in range(25, 60)])


def test_the_output_pool_is_bounded(outcome):
    result = outcome(hold=100)
    assert len(result["stamps"]) == 4
    assert "WRN_ALLOC_TIMEOUT_EXPIRED" in result["error"]
