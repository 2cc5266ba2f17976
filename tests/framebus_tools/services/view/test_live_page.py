"""The live page in a real browser, with real RTSP cameras and a real node."""

import io
import re
import signal
import socket
import time

import pytest
import zmq
from PIL import Image
from playwright.sync_api import expect

from common.publish.publisher import Publisher
from framebus_tools.site.rules import read_rules
from testkit import synthetic
from testkit.cameras import free_port
from tests.support.browser import address_of, pasted
from tests.support.processes import program, wait_for
from tests.support.scenes import det, person

LONG_NAME = "warehouse-north-loading-dock-entrance-left-side-upper-camera-01"
NGINX = """daemon off; master_process off; user nobody nogroup; pid {folder}/nginx.pid; events {{}}
http {{ access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {certificate};
    location /cameras/ {{ proxy_pass {view}; proxy_set_header X-Forwarded-Proto $scheme; }} }} }}"""
# The bounds of the red square in a canvas, and of the box that is drawn in its class's pink, as fractions.
BOUNDS = """(canvas) => {
  const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const row = data.subarray(4 * width * Math.round(height * 50 / 240));
  const xs = (test) => [...Array(width).keys()].filter((x) => test(...row.subarray(4 * x, 4 * x + 3)));
  const both = [xs((r, g, b) => r > 180 && g < 60), xs((r, g, b) => r > 250 && g > 115 && g < 200 && b > 150)];
  return both.map((found) => [found[0] / width, found.at(-1) / width]);
}"""
# Whether anything is drawn at these points of a black frame that is 1000 wide.
LIT = """(canvases, points) => canvases.flatMap((canvas) => points.map((point) =>
  canvas.getContext("2d").getImageData(...point.map((at) => at * canvas.width / 1000), 1, 1).data[1] > 30))"""


@pytest.fixture
def endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


@pytest.fixture
def run(start, endpoint):
    return lambda *options: start("run", "-c", "site.yaml", "--publish", endpoint, "--format", "none", *options)


@pytest.fixture
def view(start, endpoint):
    return lambda *options: start("view", endpoint, "-c", "site.yaml", "--http", 0, *options)


def card(page, name):
    return page.locator(".card").filter(has=page.get_by_text(name, exact=True))


def assert_plays(root, is_tracked=False):
    """The square moves by 1/32 of the width each frame, and its box is always on it, unless a tracker smooths it."""
    expect(root.locator(".state")).to_have_text("online")
    seen = set()

    def has_moved():
        square, box = root.locator("canvas").evaluate(BOUNDS)
        if square[0] > 0:
            assert is_tracked or box == pytest.approx(square, abs=0.02)
            seen.add(round(square[0] * synthetic.WIDTH / 10))
        return len(seen) >= 4

    wait_for(has_moved, 60)
    expect(root.locator(".picture")).not_to_have_class(re.compile("stale"))


def assert_stale(root, state, reason=""):
    expect(root.locator(".state")).to_have_text(state)
    expect(root.locator(".notice")).to_contain_text(reason)
    expect(root.locator(".age")).to_have_text(re.compile(r"picture \d+ s old"))
    assert "grayscale" in root.locator("canvas").evaluate("(canvas) => getComputedStyle(canvas).filter")


def test_an_enlarged_camera_shows_an_outage_and_plays_after_a_long_one_and_what_is_over_stays(
    page, cameras, site, run, view, clip
):
    server = cameras(2)
    gate, short = {"source": server.address("c1"), "fps": 5}, {"source": str(clip()), "loop": False}
    site({"previews": True}, gate=gate, short=short, missing={"source": "missing.mp4"})
    node, enlarged = run(), page.locator("#enlarged")
    page.goto(address_of(view()))
    card(page, "gate").click()
    assert_plays(enlarged)
    expect(page.locator("#timings")).to_contain_text(re.compile(r"infer \d+\.\d ms"))
    expect(page.locator("#headroom")).to_contain_text("CPUs in use")

    server.stop_camera("c1")
    assert_stale(enlarged, "offline", "404 Not Found")
    expect(card(page, "short").locator(".state")).to_have_text("ended")
    assert not re.search(r"rtsp:|missing\.mp4", page.request.get(page.url + "overview").text())

    node.kill()
    server.stop()
    expect(enlarged.locator(".notice")).to_contain_text(re.compile(r"last heard (6[1-9]|[7-9]\d) s"), timeout=120_000)
    expect(page.locator(".card .name")).to_have_text(["gate", "missing", "short"])
    expect(page.locator(".card .state")).to_have_text(["out of date", "failed", "ended"])
    expect(card(page, "missing").locator(".notice")).to_contain_text("no such file")
    server.start()
    run()
    assert_plays(enlarged)


def test_pictures_and_counts_show_their_age_when_the_tracker_the_view_the_node_or_only_the_pictures_stop(
    page, cameras, site, run, view, start, endpoint, tmp_path
):
    pytest.importorskip("scipy")
    (tmp_path / "labels.txt").write_text("b\ng\n<img src=x>\n")
    site({"labels": "labels.txt"}, gate={"source": cameras(2).address("c1"), "lines": {"<i>": [[0.5, 1], [0.5, 0]]}})
    tracked = f"tcp://127.0.0.1:{free_port()}"
    node, tracker = run("--previews"), start("track", endpoint, "--publish", tracked, "-c", "site.yaml")
    server, gate, shots = view("--from", tracked), card(page, "gate"), []
    page.on("response", lambda response: response.url.endswith("pictures") and shots.append(response))
    page.goto(address_of(server))
    assert_plays(gate, is_tracked=True)
    expect(page.locator("#events li").first).to_contain_text(re.compile(r"gate: <img src=x> #\d+ crossed <i> \(in\)"))
    expect(gate.locator(".totals")).to_contain_text(re.compile(r"<i>: [1-9]\d* in, 0 out"))
    wait_for(lambda: page.wait_for_timeout(50) or '"track_id"' in shots[-1].text())

    tracker.signal(signal.SIGSTOP)
    expect(gate.locator(".doubts")).to_contain_text(re.compile(r"Counts out of date: \d+ s old"))
    assert_plays(gate)
    tracker.signal(signal.SIGCONT)

    server.signal(signal.SIGSTOP)
    expect(page.locator("#alarms")).to_contain_text("All of this is out of date")
    assert_stale(gate, "out of date", "This page has heard nothing")
    expect(gate.locator(".doubts")).to_contain_text("Counts out of date")
    server.signal(signal.SIGCONT)
    expect(gate.locator(".totals")).not_to_have_class(re.compile("stale"))

    node.kill()
    assert_stale(gate, "out of date", "Its node was last heard")
    expect(gate.locator(".doubts")).to_contain_text("Counts out of date")
    expect(page.locator("#alarms")).to_contain_text(f"No word from {endpoint}")

    run()
    assert_stale(gate, "old picture", "no current picture")
    expect(page.locator("#summary")).to_have_text("1 of 1 channels online")


def test_of_24_cameras_the_dead_one_comes_first_names_are_whole_and_only_those_in_sight_make_pictures(
    page, cameras, site, run, view, endpoint
):
    server, names = cameras(2), [*(f"cam{number}" for number in range(1, 24)), LONG_NAME]
    sources = {name: {"source": server.address("c1" if name == "cam17" else "c0")} for name in sorted(names)}
    site({"previews": True, "key_frames_only": True}, **sources)
    run()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(address_of(view()))
    expect(page.locator("#summary")).to_have_text("24 of 24 channels online")
    expect(page.locator(".card .name")).to_have_text(names)

    server.stop_camera("c1")
    expect(page.locator("#troubled")).to_have_text("cam17: offline")
    expect(page.locator(".card .name")).to_have_text(sorted(names, key=lambda name: name != "cam17"))

    name = card(page, LONG_NAME).locator(".name")
    name.scroll_into_view_if_needed()
    assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth && name.scrollHeight <= name.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#troubled")).to_be_in_viewport()

    with zmq.Context() as context, context.socket(zmq.SUB) as everything:  # which does not ask for pictures
        everything.subscribe(b"")
        everything.connect(endpoint)

        def pictured():
            topics, deadline = set(), time.monotonic() + 2
            while time.monotonic() < deadline and everything.poll(30_000):
                topics.add(everything.recv_multipart()[0].decode())
            return {topic.split("/")[1] for topic in topics if topic.startswith("preview/")}

        wait_for(lambda: {LONG_NAME} <= pictured() <= set(names[-4:]), 60)
        page.goto("about:blank")
        wait_for(lambda: not pictured(), 60)


def test_shapes_are_drawn_and_edited_on_a_still_picture_and_count_once_pasted(
    page, cameras, run, view, model, tmp_path
):
    pytest.importorskip("scipy")
    text = f"model: {model}\npreviews: true\ncameras:\n  gate: {cameras().address('c0')}\n"
    (path := tmp_path / "site.yaml").write_text(text)
    run("--track")
    page.goto(address_of(view()))
    card(page, "gate").press("Enter")
    expect(page.locator("#stage")).to_have_attribute("style", re.compile("aspect"))
    area, name = page.locator("#large").bounding_box(), 'no: "${A}" <b>'

    def at(x, y):
        assert page.locator("#large").bounding_box() == area
        return area["x"] + x * area["width"], area["y"] + y * area["height"]

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def paste():
        page.get_by_text("Copy YAML").click()
        expect(page.locator("#outcome")).to_have_text("Copied.")
        yaml = page.evaluate("navigator.clipboard.readText()")
        path.write_text(pasted(path.read_text(), page.locator("#hint").text_content(), yaml))
        expect(page.locator("#outcome")).to_have_text("site.yaml has these shapes now.")
        rules = read_rules(str(path), {}).of("gate")
        shapes = rules.shapes.zones | rules.shapes.lines | dict(enumerate(rules.ignore))
        return {name: pytest.approx(sum(points, ()), abs=0.005) for name, points in shapes.items()}

    for button, points in (
        ("Ignore an area", [(0.1, 0.9), (0.9, 0.9), (0.9, 0.99)]),
        ("Draw a zone", [(0.1, 0.7), (0.2, 0.7), (0.2, 0.8)]),
        ("Draw a zone", [(0.3, 0.1), (0.7, 0.1), (0.5, 0.6)]),
    ):
        page.get_by_text(button).click()
        for point in points:
            page.mouse.click(*at(*point))
    page.get_by_label("Its name").fill(name)
    page.get_by_text("Draw a line").press("Enter")
    press("Enter", *["Shift+ArrowUp"] * 5, "Enter")
    drawn = {0: (0.1, 0.9, 0.9, 0.9, 0.9, 1), name: (0.3, 0.1, 0.7, 0.1, 0.5, 0.6), "line1": (0.5, 0.5, 0.5, 0)}
    assert paste() == drawn | {"zone1": (0.1, 0.7, 0.2, 0.7, 0.2, 0.8)}
    totals = page.locator("#enlarged .totals")
    expect(totals).to_contain_text(re.compile(r"line1: [1-9]\d* in.*<b>: \d now, [1-9]\d* in all"))

    page.get_by_label("Shape to edit").select_option("zone1 (zone)")
    page.get_by_role("button", name="Delete").click()
    page.mouse.click(*at(0.5, 0.95))
    page.get_by_label("Add a point after point 3").press("Enter")
    press("Shift+ArrowLeft", "Shift+ArrowLeft")
    page.get_by_text("Undo").click()
    page.mouse.click(*at(0.4, 0.15))
    page.mouse.move(*at(0.3, 0.1))
    page.mouse.down()
    page.mouse.move(*at(0.25, 0.05))
    page.mouse.up()
    expect(page.locator("#hint")).to_contain_text("just below line 4")
    path.write_text("# one more line\n" + path.read_text())
    expect(page.locator("#hint")).to_contain_text("just below line 5")
    assert paste() == drawn | {0: (*drawn[0], 0.4, 0.95), name: (0.25, 0.05, *drawn[name][2:])}

    sound, banner = path.read_text(), page.locator("#enlarged .rejected")
    path.write_text(sound + "    zones: {}\n")
    expect(banner).to_contain_text(re.compile(r"rejected.*line \d+: cameras.gate.zones is there twice"))
    at(0, 0)
    press("Escape")
    expect(page.locator("#top .rejected")).to_be_visible()
    expect(card(page, "gate")).to_be_focused()
    path.write_text(sound.replace(str(model), "missing.xml"))
    expect(page.locator("#top .rejected")).to_contain_text(re.compile("missing.xml.*may not be those that count"))
    path.write_text(sound)
    expect(page.locator("#top .rejected")).to_be_hidden()


def test_a_token_with_a_plus_works_behind_a_tls_proxy_under_a_prefix(
    page, cameras, site, run, view, spawn, certificate, tmp_path
):
    site({"previews": True}, gate={"source": cameras(2).address("c1"), "fps": 5})
    run()
    port, address = free_port(), address_of(view("--token", "a+b/c="))
    settings = NGINX.format(folder=tmp_path, port=port, certificate=certificate(), view=address)
    (tmp_path / "nginx.conf").write_text(settings)
    spawn(program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
    with socket.socket() as probe:
        wait_for(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
    proxied, asked = f"https://127.0.0.1:{port}/cameras/", []
    tab = page.context.browser.new_context(ignore_https_errors=True).new_page()
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(f"{proxied}?token=a+b/c=")
    assert_plays(card(tab, "gate"))
    assert tab.url == proxied
    assert [(cookie["path"], cookie["secure"]) for cookie in tab.context.cookies()] == [("/cameras", True)]

    tab.context.clear_cookies()
    expect(tab.locator("#alarms")).to_contain_text("The token is no longer right")
    tab.get_by_role("link", name="History", exact=True).click()
    tab.get_by_label("Token").fill("a+b/c=")
    tab.keyboard.press("Enter")
    expect(tab.locator("body")).to_contain_text("--state")
    assert [url for url in asked if not url.startswith(proxied)] == []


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
            publisher.publish(
                "preview", "gate", {"epoch": (epoch := str(time.time())), "frame": 0, "jpeg": jpeg.getvalue()}
            )
            publisher.publish("det", "gate", det(0, [item], epoch=epoch).raw)
            publisher.publish("event", "gate", event)
            found = page.locator(".card canvas").evaluate_all(LIT, points)
            return any(found) and found

        assert wait_for(lit) == [True, True, False, True, True]
        expect(page.locator("#events li").first).to_contain_text("gate: p #1 (<b>red) entered bay")
