"""The page, in a real browser."""

import io
import re
import urllib.error
import urllib.request

import pytest
import zmq
from PIL import Image
from playwright.sync_api import expect

from common.publish.publisher import Publisher
from framebus_tools.site.reading import read_rules
from testkit import synthetic
from testkit.cameras import free_port
from tests.support.browser import address_of
from tests.support.processes import FRAMEBUS, connections, listening_addresses, program, wait_for
from tests.support.scenes import det, person

# The bounds of the red square in a canvas, and of the box that is drawn in its class's pink, as fractions.
BOUNDS = """(canvas) => {
  const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const row = data.subarray(4 * width * Math.round(height * 50 / 240));
  const xs = (test) => [...Array(width).keys()].filter((x) => test(...row.subarray(4 * x, 4 * x + 3)));
  const both = [xs((r, g, b) => r > 180 && g < 60), xs((r, g, b) => r > 250 && g > 115 && b > 150)];
  return both.map((found) => [found[0] / width, found.at(-1) / width]);
}"""
# Whether anything is drawn at these points of a black frame that is 1000 wide.
LIT = """(canvases, points) => canvases.flatMap((canvas) => points.map((point) =>
  canvas.getContext("2d").getImageData(...point.map((at) => at * canvas.width / 1000), 1, 1).data[1] > 30))"""


def test_boxes_fit_their_picture_a_shape_is_copied_and_a_restart_is_survived(
    page, node, decode, start, clip, listener, tmp_path
):
    infer = node("--previews")
    decode(clip(1), "gate", "--live", "--loop")
    view = start("view", listener.endpoint, "--http", 0)
    page.goto(address_of(view))
    assert listening_addresses(view.pid) == {"127.0.0.1"}
    expect(page.locator(".card")).to_contain_text(re.compile(r"gate\s*online\s*\d+\.\d/s · \d+ ms old"))

    def places(count):
        """The square moves by 1/32 of the width each frame."""
        seen = set()
        while len(seen) < count:
            square, box = wait_for(lambda: (b := page.locator(".card canvas").evaluate(BOUNDS))[0][0] > 0 and b)
            assert box == pytest.approx(square, abs=0.02)
            seen.add(round(square[0] * synthetic.WIDTH / 10))

    places(6)
    page.locator(".card").click()
    area = page.locator("#large").bounding_box()
    page.get_by_label("Its name").fill('no: "${A}" <b>')
    text = "cameras:\n  gate:\n"
    for button, points in (
        ("Draw a zone", [(0.1, 0.5), (0.9, 0.5), (0.9, 0.99)]),
        ("Draw a line", [(0.5, 0.2), (0.5, 0.8)]),
    ):
        page.get_by_text(button).click()
        for x, y in points:
            page.mouse.click(
                area["x"] + x * area["width"], page.locator("#large").bounding_box()["y"] + y * area["height"]
            )
        page.get_by_text("Copy YAML").click()
        expect(page.locator("#hint")).to_contain_text("Copied")
        text += page.evaluate("navigator.clipboard.readText()")
    (tmp_path / "site.yaml").write_text(text)
    shapes = read_rules(str(tmp_path / "site.yaml"), {}).of("gate").shapes
    assert sum(shapes.zones['no: "${A}" <b>'], ()) == pytest.approx([0.1, 0.5, 0.9, 0.5, 0.9, 1], abs=0.01)
    assert sum(shapes.lines['no: "${A}" <b>'], ()) == pytest.approx([0.5, 0.2, 0.5, 0.8], abs=0.01)
    page.get_by_text("Close").click()

    infer.kill()
    expect(page.locator("#summary")).to_contain_text("No word from")
    infer = node("--previews")
    expect(page.locator("#summary")).to_contain_text("1 of 1 channels online")
    places(4)

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    wait_for(lambda: connections(infer.pid) == 3)
    page.goto("about:blank")
    wait_for(lambda: connections(infer.pid) == 2)  # the one for pictures has gone


def test_events_and_totals_are_shown_as_text(page, start, model, clip, tmp_path):
    pytest.importorskip("scipy")
    (tmp_path / "labels.txt").write_text("b\ng\n<img src=x>\n")
    (tmp_path / "site.yaml").write_text(
        f"cameras: {{gate: {{source: {clip()}, lines: {{<i>: [[0.5, 1], [0.5, 0]]}}}}}}"
    )
    plain, tracked = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    start("run", "-c", "site.yaml", "-m", model, "--labels", "labels.txt", "--live", "--loop", "--publish", plain)
    start("track", plain, "--publish", tracked, "-c", "site.yaml")
    page.goto(
        address_of(start("view", "--from", plain, "--from", tracked, "--http", 0, "--token", "s&; é"))
        + "?token=s%26;%20é"
    )
    expect(page.locator("#events li").first).to_contain_text(re.compile(r"gate: <img src=x> #\d+ crossed <i> \(in\)"))
    expect(page.locator(".totals")).to_contain_text(re.compile(r"<i>: [1-9]\d* in, 0 out"))
    expect(page.locator(".notice")).to_contain_text("start the node with --previews")
    assert "token" not in page.url


def test_masks_skeletons_and_attributes_are_drawn(page, start, bus):
    pose = [[0, 0, 0]] * 17
    pose[5], pose[7] = [600, 100, 0.9], [900, 100, 0.9]
    attributes = {"color": {"label": "<b>red", "score": 1}, "has_bag": {"label": "no", "score": 1}}
    item = person(700) | {"attributes": attributes, "keypoints": pose, "detected_box": [100, 100, 300, 300]}
    item["mask"] = {"size": [2, 2], "counts": [0, 2, 1, 1]}  # all but the top right
    event = det(0, []).raw | item | {"id": "1", "type": "enter", "name": "bay", "track_id": 1}
    Image.new("RGB", (100, 50)).save(jpeg := io.BytesIO(), "JPEG")
    points = [[150, 150], [250, 250], [250, 150], [850, 100], [675, 303]]
    with zmq.Context() as context, Publisher(context, f"ipc://{bus}/in") as publisher:
        page.goto(address_of(start("view", f"ipc://{bus}/in", "--http", 0)))

        def lit():
            publisher.publish("preview", "gate", {"epoch": "a", "frame": 0, "jpeg": jpeg.getvalue()})
            publisher.publish("det", "gate", det(0, [item]).raw)
            publisher.publish("event", "gate", event)
            found = page.locator(".card canvas").evaluate_all(LIT, points)
            return any(found) and found

        assert wait_for(lit) == [True, True, False, True, True]
        expect(page.locator("#events li").first).to_contain_text("gate: p #1 (<b>red) entered bay")


def status_of(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=10) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_strangers_get_nothing(start, bus):
    plain, guarded = (
        address_of(start("view", f"ipc://{bus}/none", "--http", 0, *more)) for more in ([], ["--token", "t"])
    )
    assert [status_of(plain), status_of(plain, Host="other.example")] == [200, 403]
    assert [status_of(guarded + path) for path in ("", "stream", "main.js", "?token=u")] == [401] * 4


def test_beyond_loopback_a_token_is_made_up(spawn, bus):
    """In a network namespace of its own, so that nothing can reach it."""
    isolated = program("unshare"), "--map-root-user", "--net", FRAMEBUS
    if spawn(*isolated, "--version").popen.wait():
        pytest.skip("needs user namespaces")
    assert "/?token=" in address_of(spawn(*isolated, "view", f"ipc://{bus}/none", "--http", "0.0.0.0:0"))
