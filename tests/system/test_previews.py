import io

import numpy as np
import pytest
import zmq
from PIL import Image

from common.bus.protocol import Free
from framebus import Preview, Subscriber
from framebus_tools.services.listening import messages_for
from testkit import synthetic
from tests.support import media
from tests.support.peer import Peer
from tests.support.processes import connections, wait_for


def bright_box(preview):
    with Image.open(io.BytesIO(preview.jpeg)) as image:
        return image.size, image.getchannel("R").point(lambda level: level > 120).getbbox()


def test_a_preview_is_of_its_own_frame_whole_and_upright(node, decode, listener, listen, tmp_path, route):
    pictures = (np.rot90(synthetic.picture(1, index), -1).repeat(4, 0).repeat(4, 1) for index in range(50))
    stored = synthetic.write_clip(tmp_path / "stored.mp4", pictures)
    clip = media.ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    watcher, infer = listen(["preview"], listener.endpoint), node("--previews", *route.node, env=route.env)
    wait_for(lambda: connections(infer.pid) == 2)
    decode(clip, 0, "--live", "--loop", "--crop", "0,0,1,0.5", *route.decoder, env=route.env)
    wait_for(lambda: len(watcher.of(Preview)) >= 5, 60)
    for preview in watcher.of(Preview):
        size, box = bright_box(preview)
        assert size == (640, 480)
        if route.pixels:
            assert box == pytest.approx([2 * side for side in synthetic.square_at(1, preview.frame)], abs=3)


def test_noise_still_fits_on_the_bus(watch, listener, listen, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (3, 640, 640, 3), np.uint8)
    watcher = listen(["preview"], listener.endpoint)
    run = watch([synthetic.write_clip(tmp_path / "noise.mp4", noise)], "--previews", "--loop")
    wait_for(lambda: len(watcher.of(Preview)) > 10)
    assert "refused" not in run.log


def test_under_a_tracker_too_and_at_once(start, site, bus, listener, tmp_path):
    """Snapshots need only the pictures of `door`."""
    path = site(door={"fps": 1, "lines": {"in": [[0, 0], [1, 1]]}})
    options = "--track", "--snapshots", tmp_path, "--bus", bus, "--publish", listener.endpoint
    start("run", "-c", path, *options)
    listener.wait_for_state("door", "online")
    with Peer(bus) as gate, Peer(bus) as yard:
        for name, peer in ("gate", gate), ("yard", yard):
            peer.join(name).announce()
            peer.lend()
            assert peer.freed() == Free(0, [0], False)
        with Subscriber(listener.endpoint, ["gate"], topics=["preview"]):
            assert gate.freed() == Free(0, [], True)  # before its next frame
            yard.lend()
            assert yard.freed() == Free(0, [0], False)
        wait_for(lambda: gate.lend() or not gate.freed().previews)


@pytest.mark.parametrize("allowed", [False, True])
def test_decoders_are_asked_for_pictures_only_while_someone_wants_theirs(node, bus, listener, allowed):
    infer = node(*["--previews"] * allowed)
    with Peer(bus) as peer, zmq.Context() as context, context.socket(zmq.SUB) as everything:
        everything.connect(listener.endpoint)
        everything.subscribe("")
        peer.join("gate").announce()

        def asked():
            peer.lend()
            while not (free := peer.freed()).slots:  # news of a subscriber
                pass
            return free == Free(0, [0], True)

        with Subscriber(listener.endpoint, ["yard"], topics=["preview"]):
            wait_for(lambda: connections(infer.pid) == 3)
            assert not any(asked() for _ in range(50))
        with Subscriber(listener.endpoint, ["gate"], topics=["preview", "det"]) as frames:
            wait_for(lambda: [asked(), *messages_for(frames, 0.05)][1:])  # `det/` is subscribed to last
            assert asked() == allowed
        wait_for(lambda: not asked())
