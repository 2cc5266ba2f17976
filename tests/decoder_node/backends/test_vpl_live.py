"""What oneVPL's real runtime makes of the H.264 that cameras send."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from common.geometry import Canvas
from common.gpu.va import Display
from decoder_node.backends.software import first_frame
from decoder_node.backends.vpl import backend
from decoder_node.backends.vpl.abi import MFX
from decoder_node.backends.vpl.decoder import Decoder
from decoder_node.backends.vpl.reordering import ReorderBuffer
from decoder_node.backends.vpl.session import Session, VplSurface
from decoder_node.picture.collector import PictureCollector
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from tests.rig.fixtures import RENDER_NODE
from tests.support import h264
from tests.support.media import ffmpeg

PLAIN = list(range(24))
WITH_B = [0, 3, 1, 2, 6, 4, 5, 9, 7, 8, 12, 10, 11]
TICKS = 3600


def decode(order, depth, fields):
    """Each frame's index in display order, and how many packets had been fed when it came out."""
    fed, out, damage = [], [], []

    def units():
        for unit, index in h264.packets(json.loads(order), json.loads(fields)):
            fed.append(index)
            yield unit, TICKS * (1 + index)

    with Display(RENDER_NODE) as display, Session(display) as session:
        decoder = Decoder(session, MFX.CODEC_AVC, lambda: damage.append(1), lambda: None, json.loads(depth))
        with closing(decoder.surfaces(units())) as surfaces:
            out += [(surface.timestamp // TICKS - 1, len(fed)) for surface in surfaces]
    print(json.dumps([[index for index, _ in out], [count for _, count in out], len(damage)]))


@pytest.fixture
def decoded(rig):
    return lambda order, depth, fields=False: json.loads(rig.call(decode, *map(json.dumps, (order, depth, fields))))


def test_left_to_itself_onevpl_holds_frames_back(decoded):
    frames, fed, _ = decoded(PLAIN, None)
    assert frames == PLAIN
    assert fed[0] > 4


def test_with_no_b_frames_each_picture_comes_before_the_next_packet(decoded):
    assert decoded(PLAIN, 0) == [PLAIN, [index + 1 for index in PLAIN], 0]


def test_b_frames_keep_their_order_and_wait_only_for_their_own_reordering(decoded):
    frames, fed, damage = decoded(WITH_B, 1)
    assert (frames, damage) == (sorted(WITH_B), 0)
    assert fed == [min(index + 2, len(WITH_B)) for index in frames]


@pytest.mark.parametrize("depth", [None, 0])
def test_packets_of_one_field_each_give_whole_frames(decoded, depth):
    frames, _, damage = decoded(PLAIN, depth, fields=True)
    assert (frames, damage) == (PLAIN, 0)


def play(path, corrupt):
    """Through the whole back end, as a camera. The GPU says, once it is done, that frame `corrupt` is damaged."""
    synchronize, slots, damage, seen = VplSurface.synchronize, PictureCollector(Canvas(64, 64)), [], []

    def finish(surface):
        synchronize(surface)
        surface.pointer.Data.Corrupted = len(seen) == int(corrupt)

    VplSurface.synchronize = finish
    with (
        Display(RENDER_NODE) as display,
        Video(Source.parse(path), DecoderSettings(), lambda: damage.append(1)) as video,
    ):
        video.source, read, packets = replace(video.source, camera=True), [], video.packets
        video.packets = lambda: read.clear() or (read.append(1) or packet for packet in packets())
        with backend.open_decoder(video, slots, lambda: first_frame(video), display) as decode:
            for picture in decode(video.packets()):
                seen.append((picture.timestamp, len(read), bool(picture.fill and picture.fill())))
    print(json.dumps([*zip(*seen, strict=True), len(damage)]))


def test_a_camera_with_no_vui_has_no_delay_and_its_damaged_frame_is_skipped_and_counted(rig, tmp_path):
    (path := tmp_path / "camera.h264").write_bytes(b"".join(unit for unit, _ in h264.packets(PLAIN)))
    _, read, analysed, damage = json.loads(rig.call(play, path, 7))
    assert read == [index + 1 for index in PLAIN]
    assert (analysed, damage) == ([index != 7 for index in PLAIN], 1)


def test_a_camera_with_a_pyramid_of_b_frames_keeps_its_order(rig, tmp_path):
    path = ffmpeg("-f", "lavfi", "-i", "testsrc=64x64:25:d=2", "-pix_fmt", "yuv420p", "-bf", 3, tmp_path / "camera.mkv")
    stamps, read, _, damage = json.loads(rig.call(play, path, -1))
    assert (stamps, damage) == (pytest.approx([index / 25 for index in range(50)]), 0)
    assert max(count - index for index, count in enumerate(read)) == 3


def reordered(depth, order, stamps):
    late = []
    buffer, out = ReorderBuffer(depth, late.append), []
    for (unit, _), stamp in zip(h264.packets(order), stamps, strict=True):
        buffer.note_unit(unit, stamp)
        out += buffer.push(stamp, stamp)
    return [*out, *buffer.flush()], late


def test_b_frames_that_nothing_announced_cost_the_first_ones_and_never_the_order():
    assert reordered(0, WITH_B, WITH_B) == ([0, *range(3, 13)], [1, 2])


@pytest.mark.parametrize("depth", [0, 2])
def test_a_clock_that_jumps_back_is_not_taken_for_reordering(depth):
    stamps = [100, 101, 102, 103, 5, 6, 7]
    assert reordered(depth, range(7), stamps) == (stamps, [])
