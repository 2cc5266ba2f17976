"""Every kind of live source, and logins."""

import contextlib
import functools
import http.server
import io
import itertools
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import quote

import pytest
from PIL import Image

from decoder_node.errors import UnfitSource
from decoder_node.sources.network import srt
from testkit import synthetic
from testkit.cameras import HOST, free_port, play
from tests.support import headers
from tests.support.media import ROOT, assert_in_step, assert_own_pixels, ffmpeg, frames_of
from tests.support.processes import program, wait_for

UDP = socket.SOCK_DGRAM


@pytest.fixture
def libsrt():
    try:
        srt.load()
    except UnfitSource as error:
        pytest.skip(str(error))


@contextlib.contextmanager
def web_server(handler):
    with http.server.ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def test_rtsp_goes_over_tcp_unless_udp_or_tls_is_asked_for(cameras, analyse, watch, listener, tmp_path):
    subject = "-subj", "/CN=camera", "-keyout", tmp_path / "key", "-out", tmp_path / "certificate"
    subprocess.run([program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True)
    secure, rtp = free_port(), 20000 + 2 * (free_port() % 5000)
    server = cameras(
        rtspTransports=["tcp", "udp"],
        rtspEncryption="optional",
        rtspServerKey=str(tmp_path / "key"),
        rtspServerCert=str(tmp_path / "certificate"),
        rtspsAddress=f"{HOST}:{secure}",
        **{f"{name}Address": f"{HOST}:{rtp + index}" for index, name in enumerate(["rtp", "rtcp", "srtp", "srtcp"])},
    )
    for port, options, said in [
        (server.port, [], "[RTSP] * with TCP"),
        (server.port, ["--rtsp-transport", "udp"], "[RTSP] * with UDP"),
        (secure, ["--rtsp-transport", "tls"], "[RTSPS] * with TCP"),
    ]:
        assert_in_step(analyse("-i", server.address("c0", port), "-fr", 10, *options).results, 0)
        reading = [line for line in server.log().splitlines() if "is reading" in line][-1]
        assert all(word in reading for word in said.split(" * "))
    watch([f"rtsps://{HOST}:{secure}/c0"], "--ffmpeg-option", "tls_verify=1")
    listener.wait_for_state(0, "offline")
    assert not listener.frames


def test_rtmp_hls_and_srt(cameras, analyse, libsrt):
    rtmp, hls, srt_port = free_port(), free_port(), free_port(UDP)
    addresses = {"rtmpAddress": f"{HOST}:{rtmp}", "hlsAddress": f"{HOST}:{hls}", "srtAddress": f"{HOST}:{srt_port}"}
    cameras(3, rtmp=True, hls=True, srt=True, hlsVariant="mpegts", hlsAlwaysRemux=True, **addresses)
    sources = f"rtmp://{HOST}:{rtmp}/c0,http://{HOST}:{hls}/c1/index.m3u8,srt://{HOST}:{srt_port}?streamid=read:c2"
    results = analyse("-i", sources, "-fr", 30).results
    for channel in range(3):
        assert_in_step([result for result in results if result["channel"] == str(channel)], channel)
    times = [result["time"] for result in results if result["channel"] == "1"]
    assert times[-1] - times[0] > 1, "HLS comes a segment at a time, and must be played at its own pace"


def test_udp_and_an_encrypted_srt_listener(spawn, camera_clip, analyse, libsrt):
    udp, port, secret = free_port(UDP), free_port(UDP), "passphrase=a-long-enough-one"
    spawn(*play(camera_clip(0), "-c", "copy", "-f", "mpegts", f"udp://{HOST}:{udp}?pkt_size=1316"))
    spawn(*play(camera_clip(1), "-c", "copy", "-f", "mpegts", f"srt://{HOST}:{port}?{secret}&connect_timeout=30000"))
    sources = "-i", f"udp://{HOST}:{udp}?localaddr={HOST}", "-i", f"srt://{HOST}:{port}?mode=listener&{secret}"
    results = analyse(*sources, "-fr", 10).results
    for channel in range(2):
        assert_in_step([result for result in results if result["channel"] == str(channel)], channel)


@pytest.mark.parametrize("query", ["", "passphrase=another-long-one"])
def test_srt_names_a_wrong_passphrase(spawn, camera_clip, libsrt, query):
    address = f"srt://{HOST}:{free_port(UDP)}"
    spawn(*play(camera_clip(0), "-c", "copy", "-f", "mpegts", f"{address}?mode=listener&passphrase=a-long-enough-one"))
    with pytest.raises(OSError, match="the passphrase is wrong"):
        srt.SrtReader(f"{address}?{query}", {}, 30)


@pytest.mark.parametrize("query", ["mode=listen", "mode=rendezvous", "latency=200ms", "latency=-1"])
def test_srt_refuses_an_option_that_it_cannot_follow(libsrt, query):
    with pytest.raises(UnfitSource, match=f"{query.partition('=')[0]} must be"):
        srt.SrtReader(f"srt://{HOST}:{free_port(UDP)}?{query}", {}, 1)


def test_no_thread_of_libsrt_outlives_python(libsrt):
    script = f"""
import atexit, contextlib, pathlib
from decoder_node.sources.network.srt import SrtReader
def show():
    print(any(path.read_text().startswith("SRT:") for path in pathlib.Path("/proc/self/task").glob("*/comm")))
atexit.register(show)
for _ in range(2):
    with contextlib.suppress(OSError):
        SrtReader("srt://{HOST}:{free_port(UDP)}", {{}}, 0.3)
show()
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, timeout=60).split() == [b"True", b"False"]


def test_the_srt_constants_match_the_header():
    constants = srt.OPTIONS | srt.REJECTIONS
    assert headers.compile_errors(["srt/srt.h"], [f"{name} == {value}" for name, value in constants.items()]) == ""


class MjpegCamera(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(OSError):
            for index in itertools.count():
                Image.fromarray(synthetic.picture(0, index)).save(jpeg := io.BytesIO(), "JPEG", quality=95)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
                time.sleep(0.04)


def test_http_mjpeg(analyse, route):
    with web_server(MjpegCamera) as url:
        results = analyse("-i", f"{url}/video", "-fr", 20, *route.options, env=route.env).results
    assert len(results) == 20
    if route.pixels:
        assert_own_pixels(results)


def test_a_recording_at_an_address_ends_and_loses_nothing(analyse, clip):
    with web_server(functools.partial(http.server.SimpleHTTPRequestHandler, directory=clip(0, 50).parent)) as url:
        assert frames_of(analyse("-i", f"{url}/{clip(0, 50).name}").results, 0) == list(range(50))


@pytest.fixture
def webcam(tmp_path):
    """The environment in which /dev/zero is a webcam."""
    mock = tmp_path / "mock_v4l2.so"
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", mock, ROOT / "tests/support/mock_v4l2.c"], check=True)
    return {"LD_PRELOAD": mock}


def test_a_webcam_is_asked_for_the_format_and_size_in_the_options(analyse, webcam, clip, tmp_path):
    jpeg = ffmpeg("-i", clip(3), "-frames:v", 1, "-s", "1280x720", "-pix_fmt", "yuvj422p", tmp_path / "picture.jpg")
    options = "--ffmpeg-option", "input_format=mjpeg", "--ffmpeg-option", "video_size=1280x720"
    results = analyse("-i", "/dev/zero", *options, "-fr", 5, env=webcam | {"MOCK_JPEG": jpeg}).results
    assert [(each["width"], each["height"], synthetic.read_back(each)) for each in results] == [(1280, 720, (3, 0))] * 5


def test_v4l2_on_a_mock_driver(analyse, webcam):
    results = analyse("-i", "/dev/zero", "-fr", 10, env=webcam).results
    assert len(results) == 10
    assert [synthetic.read_back(result) for result in results] == [(0, result["frame"] % 4) for result in results]


@pytest.mark.parametrize(("device", "reason"), [("/dev/video63", "No such file"), ("/dev/null", "no V4L2 camera")])
def test_a_missing_webcam_is_waited_for(watch, listener, device, reason):
    watch([device])
    assert reason in listener.wait_for_state(0, "offline").reason


def test_awkward_passwords_work_apart_from_the_address_or_encoded_in_it(cameras, node, decode, listener, tmp_path):
    given = ["a@b", "a#b", "a/b?c", "a,b", "a%40b", "a%40b", "päß w"]
    real = ["a@b", "a#b", "a/b?c", "a,b", "a%40b", "a@b", "päß w"]
    server = cameras(logins={f"user{index}": password for index, password in enumerate(real)})
    node()
    address = server.address("c0")
    for index, password in enumerate(given):
        decode(address, index, "--user", f"user{index}", "-fr", 1, env={"FRAMEBUS_PASSWORD": password})
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfa#b\r\n")
    decode(address, "file", "--user", "user1", "--password-file", tmp_path / "secret", "-fr", 1)
    decode(address.replace("//", "//user0:a%40b@"), "encoded", "-fr", 1)
    decode(address, "wrong", "--user", "user0", "--password", "a")
    for channel in (*range(len(given)), "file", "encoded"):
        listener.wait_for_state(channel, "ended")
    assert "wrong user name or password" in listener.wait_for_state("wrong", "offline").reason


MARKER = "M4RK/ER"


def test_a_password_is_in_no_log_message_or_command_line(cameras, proxy, watch, start, listener, model):
    server = cameras(logins={"admin": "right"})
    frozen, encoded = proxy(server), quote(MARKER, safe="")
    frozen.state = "frozen"
    tail = f"/c0/{encoded}?key={encoded}"
    sources = [f"rtsp://admin:{encoded}@{HOST}:{port}{tail}" for port in (server.port, frozen.port, free_port())]
    sources += [f"{scheme}://{HOST}:{frozen.port}{tail}" for scheme in ("http", "rtmp")]
    run = watch(sources, "--source-timeout", 1, "--user", "admin", "--password", MARKER)
    reasons = [listener.wait_for_state(channel, "offline").reason for channel in range(len(sources))]
    assert "timed out" in reasons[1]
    seen = [run.log, *reasons, *(str([child.cmdline(), child.environ()]) for child in wait_for(run.children))]
    for wrong in (
        f"rstp://admin:{encoded}@host",
        f"rtsp://admin:{MARKER}@host",
        f"admin:{encoded}@host",
        f"host{tail}",
    ):
        seen.append(start("run", "-i", wrong, "-m", model).wait(2).log)
    seen.append(start("run", sources[0], "-m", model).wait(2).log)
    assert not [text for text in seen if "M4RK" in text]
