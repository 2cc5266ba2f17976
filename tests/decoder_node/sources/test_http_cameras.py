"""MJPEG streams and still-picture addresses, as cheap cameras serve them."""

import gzip
import itertools
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoder_node import watchdog
from decoder_node.backends import software
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources.network.http import pictures
from decoder_node.sources.network.http.splitter import Splitter
from decoder_node.sources.source import Source
from framebus_tools.doctor.source_check import describe_sources
from framebus_tools.run.jobs.job import Job
from tests.support.servers import encoded, head, opened, position, positions, whole

MULTIPART = "Content-Type: multipart/x-mixed-replace; boundary=edge"
QUIET = b"\xff\xd8\xff\xfe\xfd\xfe" * 50  # in G.711


def part(picture, *lines):
    return b"--edge\r\n" + "".join(f"{line}\r\n" for line in lines).encode() + b"\r\n" + picture + b"\r\n"


def proper(picture, error=0):
    return part(picture, "Content-Type: image/jpeg", f"Content-Length: {len(picture) + error}")


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def with_thumbnail(index):
    thumbnail = b"JFXX\0\x10" + encoded(20)
    return b"\xff\xd8\xff\xe0" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + encoded(index)[2:]


STREAMS = {
    "proper": (head(MULTIPART), lambda n: proper(encoded(n))),
    "boundary last": (head(MULTIPART), lambda n: proper(encoded(n))[8:] + b"--edge\r\n"),
    "dashes declared": (head(MULTIPART.replace("=edge", '="--edge"')), lambda n: proper(encoded(n))),
    "another boundary": (head(MULTIPART + "s"), lambda n: proper(encoded(n))),
    "no lengths": (head(MULTIPART), lambda n: part(encoded(n), "content-type:image/jpg")),
    "no part headers": (head(MULTIPART), lambda n: part(encoded(n))),
    "lengths too long": (head(MULTIPART), lambda n: proper(encoded(n), 100)),
    "lengths too short": (head(MULTIPART), lambda n: proper(encoded(n), -100)),
    "bare line feeds": (head(MULTIPART).replace(b"\r", b""), lambda n: b"--edge\n\n" + encoded(n)),
    "a broken header": (head("Pragma no-cache", MULTIPART, protocol="HTTP/1.0"), lambda n: proper(encoded(n))),
    "no end of headers": (head(MULTIPART)[:-2], lambda n: proper(encoded(n))),
    "a length of its own": (head(MULTIPART, "Content-Length: 0"), lambda n: proper(encoded(n))),
    "the wrong type": (head("Content-Type: text/html"), lambda n: proper(encoded(n))),
    "chunked": (head(MULTIPART, "Transfer-Encoding: chunked"), lambda n: chunk(proper(encoded(n)))),
    "chunked with bare line feeds": (
        head(MULTIPART, "Transfer-Encoding: chunked"),
        lambda n: b"%x\n%b\n" % (len(proper(encoded(n))), proper(encoded(n))),
    ),
    "a blank line first": (b"\r\n" + head(MULTIPART), lambda n: proper(encoded(n))),
    "a protocol in lower case": (head(MULTIPART, protocol="http/1.0"), lambda n: proper(encoded(n))),
    "Shoutcast's protocol": (head(MULTIPART, protocol="ICY"), lambda n: proper(encoded(n))),
    "padded": (head(MULTIPART), lambda n: proper(encoded(n) + bytes(500))),
    "text between": (head(MULTIPART), lambda n: part(b"motion=0", "Content-Type: text/plain") + proper(encoded(n))),
    "sound between": (head(MULTIPART), lambda n: part(QUIET, "Content-Type: audio/basic") + proper(encoded(n))),
    "thumbnails": (head(MULTIPART), lambda n: part(with_thumbnail(n))),
    "progressive": (head(MULTIPART), lambda n: part(encoded(n, progressive=True))),
    "restart markers": (head(MULTIPART), lambda n: part(encoded(n, restart_marker_rows=1))),
    "mixed formats": (head(MULTIPART), lambda n: part(encoded(n, ("PNG", "JPEG", "WEBP", "BMP")[n % 4]))),
    "bare pictures": (head("Content-Type: image/jpeg"), encoded),
    "a made-up length": (head("Content-Length: 2147483647"), encoded),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_each_picture_of_a_sloppy_stream_is_played_before_the_next_is_sent(serve, kind):
    (start, frame), played = STREAMS[kind], threading.Semaphore(1)  # a stream of bare pictures shows by its second

    def answer(_):
        yield start
        for index in range(6):
            yield frame(index)
            played.acquire(timeout=10)

    server = serve(answer)
    with opened(f"{server.url}/video.mjpg") as video:
        frames = software.frames(video)
        for index in range(5):
            assert position(next(frames)) == index
            if index:
                played.release()
    assert len(server.requests) == 1


def test_pictures_without_their_end_marker_play_but_none_that_is_cut_short(serve):
    stream = b"".join(proper(encoded(index)[: -2 if index % 2 else -500]) for index in range(7))
    assert positions(serve(lambda _: head(MULTIPART) + stream).url) == [1, 3, 5]


@given(st.lists(st.integers(1, 900), min_size=1, max_size=9))
def test_pictures_are_found_however_their_bytes_arrive(sizes):
    sent = [with_thumbnail(0), encoded(1, "PNG"), encoded(2, "WEBP"), encoded(3, progressive=True)]
    stream, splitter, found = b"".join(map(part, sent)), Splitter(), []
    for size in itertools.cycle([*sizes, 100]):
        found += splitter.feed(stream[:size])
        if not (stream := stream[size:]):
            break
    assert found == sent


def then_silence(data):
    yield data
    time.sleep(2)


STILLS = {
    "proper": lambda n: whole(encoded(n), "Content-Type: image/jpeg", "Last-Modified: Sat, 26 Dec 2026 10:00:00 GMT"),
    "no type": lambda n: whole(with_thumbnail(n)),
    "no length": lambda n: head(protocol="HTTP/1.0") + encoded(n),
    "never closed": lambda n: then_silence(head() + encoded(n)),
    "a length too long": lambda n: head("Content-Length: 99999") + encoded(n),
    "chunked": lambda n: head("Transfer-Encoding: chunked") + chunk(encoded(n)) + chunk(b""),
    "compressed": lambda n: whole(gzip.compress(encoded(n)), "Content-Encoding: gzip"),
    "no end marker": lambda n: whole(encoded(n)[:-2], "Content-Type: image/jpeg"),
    "a second picture": lambda n: whole(encoded(n) + encoded(20), "Content-Type: image/jpeg"),
    "line breaks first": lambda n: whole(b"\r\n" + encoded(n), "Content-Type: image/jpeg"),
    "PNG": lambda n: whole(encoded(n, "PNG"), "Content-Type: image/png"),
    "one part": lambda n: head(MULTIPART) + proper(encoded(n)) + b"--edge--\r\n",
}


@pytest.mark.parametrize("kind", STILLS)
def test_a_still_picture_is_asked_for_again_and_again(serve, kind):
    numbers = itertools.count()
    server = serve(lambda _: STILLS[kind](next(numbers)))
    assert positions(f"{server.url}/snap.cgi?ch=1", 4, fps=100, source_timeout=1) == [0, 1, 2, 3]
    assert len(server.requests) == 4


@pytest.fixture
def _no_waiting(monkeypatch):
    clock, real = [0.0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + clock[0])
    monkeypatch.setattr(watchdog, "sleep_until", lambda due: clock.__setitem__(0, due - real()))


@pytest.mark.usefixtures("_no_waiting")
@pytest.mark.parametrize(("fps", "period"), [(None, 1), (0.5, 2), (0.01, 100)])
def test_polls_follow_fps_and_each_is_analysed_with_its_time(serve, fps, period):
    with opened(serve(lambda _: whole(encoded(0))).url, fps=fps, source_timeout=0.5) as video:
        times = [video.timeline.advance(video.seconds(f.pts)) for f in itertools.islice(software.frames(video), 4)]
        assert times == pytest.approx([0, period, 2 * period, 3 * period], abs=0.9)
        assert all(map(video.rate.admits, times))


@pytest.mark.usefixtures("_no_waiting")
def test_a_slowly_polled_camera_plays_although_each_picture_has_a_flaw(serve):
    flawed = encoded(3)[:-30] + encoded(3)[-2:]
    assert positions(serve(lambda _: whole(flawed)).url, 2, fps=0.1) == [3, 3]


def test_check_does_not_wait_for_a_second_poll(serve):
    server = serve(lambda _: whole(encoded(0)))
    jobs = [Job("gate", Source.parse(server.url), DecoderSettings(fps=0.01))]
    assert [found.result(30) for _, found in describe_sources(jobs, None)] == ["mjpeg, 320×240, a still picture"]


def test_a_busy_camera_may_miss_polls_until_the_time_out(serve):
    faults = [whole(b"", status="503 Busy"), b"", whole(b""), whole(encoded(9))[:-500]]
    answers = itertools.chain([whole(encoded(0)), *faults, whole(encoded(1))], itertools.repeat(faults[0]))
    with opened(serve(lambda _: next(answers)).url, fps=100, source_timeout=1) as video:
        frames = software.frames(video)
        assert [position(next(frames)), position(next(frames))] == [0, 1]
        with pytest.raises(SourceError, match="503"):
            next(frames)


def test_each_poll_follows_the_redirect_anew_with_its_cookie_and_the_users_headers(serve):
    numbers = itertools.count()

    def answer(request):
        if request.target == "/latest%20%C3%BC":
            return head(f"Location: {next(numbers)}", "Set-Cookie: session=1", status="302 Found")
        assert (request.headers["Cookie"], request.headers["X-Key"]) == ("session=1", "k")
        return whole(encoded(int(request.target[1:])))

    assert positions(f"{serve(answer).url}/latest ü", 3, fps=100, ffmpeg_option=("headers=X-Key: k",)) == [0, 1, 2]


def endless(start, piece):
    yield start
    while True:
        yield piece
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: whole(b"\n<!DOCTYPE html><img src=video>"), "it is a web page"),
        (lambda: whole(b"The camera is busy."), "Invalid data"),
        (lambda: whole(b""), "its answer is empty"),
        (lambda: whole(b"", status="404 M4RK"), "Server returned 404 Not Found"),
        (lambda: b"RTSP/1.0 400 M4RK\r\n\r\n", "not valid HTTP"),
        (lambda: b"", "hung up"),
        (lambda: head("Location: /M4RK", status="302 Found"), "redirects for ever"),
        (lambda: head("Location: file:///M4RK", status="302 Found"), "not valid"),
        (lambda: then_silence(head(MULTIPART)), "timed out after 0.3 s"),
        (lambda: endless(head(MULTIPART), part(b"words")), "data comes, but no JPEG"),
        (lambda: endless(head(MULTIPART) + encoded(0)[:-2], bytes(1 << 18)), "beyond the limit of 1 MiB"),
    ],
)
def test_an_answer_with_no_picture_gets_its_cause_and_no_secret(serve, monkeypatch, answer, reason):
    monkeypatch.setattr(pictures, "MAX_PICTURE_BYTES", 1 << 20)
    server = serve(lambda _: answer())
    with pytest.raises(SourceError, match=f"^{server.url}: .*{reason}") as raised:
        positions(f"http://admin:M4RK@{server.host}/M4RK?key=M4RK", source_timeout=0.3)
    assert "M4RK" not in str(raised.value)
