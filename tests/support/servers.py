"""Web servers and cameras on loopback that say exactly what a test wants, and sources read in this process."""

import base64
import contextlib
import functools
import hashlib
import io
import itertools
import re
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time
from http.client import parse_headers
from typing import NamedTuple

import av
import numpy as np
import pytest
from PIL import Image

from decoder_node.backends import software
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from testkit import synthetic
from testkit.cameras import HOST
from tests.support.processes import program


class Request(NamedTuple):
    method: str
    target: str
    headers: object


class Server(socketserver.ThreadingTCPServer):
    """`answer(request)` returns bytes, or an iterable of them. An RTSP connection stays open for more requests."""

    daemon_threads = True

    def __init__(self, answer, certificate=None):
        super().__init__((HOST, 0), None)
        self.answer, self.certificate, self.requests = answer, certificate, []
        self.host = f"{HOST}:{self.server_address[1]}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"

    def finish_request(self, sock, _):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate)
                sock = stack.enter_context(context.wrap_socket(sock, server_side=True))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            file = stack.enter_context(sock.makefile("rb"))
            while len(words := file.readline().decode("latin-1").split()) == 3:
                self.requests.append(request := Request(*words[:2], parse_headers(file)))
                answer = self.answer(request)
                for piece in [answer] if isinstance(answer, bytes) else answer:
                    sock.sendall(piece)
                if words[2].startswith("HTTP"):
                    return


@pytest.fixture
def serve():
    """serve(answer) starts a `Server`."""
    with contextlib.ExitStack() as stack:

        def start(answer, certificate=None):
            server = stack.enter_context(Server(answer, certificate))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """certificate(address) is a file with a certificate and its key. It signs itself, or `authority` does."""

    @functools.cache
    def make(address=HOST, authority=None):
        path = tmp_path_factory.mktemp("tls") / "camera.pem"
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"
        names = "-subj", "/CN=camera", "-addext", f"subjectAltName=IP:{address}"
        if authority:
            names = "-subj", f"/CN=signed {address}", *names[2:], "-CA", authority
        made = subprocess.run([program("openssl"), "req", "-x509", *key, *names], check=True, capture_output=True)
        path.write_bytes(made.stdout)
        return path

    return make


def head(*lines, status="200 OK", protocol="HTTP/1.1"):
    return "".join(f"{line}\r\n" for line in (f"{protocol} {status}", *lines, "")).encode("latin-1")


def whole(body, *lines, **first_line):
    return head(f"Content-Length: {len(body)}", *lines, **first_line) + body


def files(folder, ranges=True):
    """An answer for `serve`: the files of a folder."""

    def answer(request):
        if not (path := folder / request.target.partition("?")[0].lstrip("/")).is_file():
            return whole(b"", status="404 Not Found")
        data = path.read_bytes()
        if ranges and (start := re.match(r"bytes=(\d+)-", request.headers.get("Range", ""))):
            span = f"Content-Range: bytes {start[1]}-{len(data) - 1}/{len(data)}"
            return whole(data[int(start[1]) :], span, status="206 Partial Content")
        return whole(data)

    return answer


@functools.cache
def encoded(index, form="JPEG", **options):
    Image.fromarray(synthetic.picture(0, index)).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def rtsp_camera(clip, guard=lambda request: []):
    """An answer for `serve`. Each PLAY or keep-alive is followed by the clip. `guard` returns a 401's headers."""
    with av.open(clip) as container:
        annex_b = av.BitStreamFilterContext("h264_mp4toannexb", container.streams.video[0])
        frames = [bytes(unit) for packet in container.demux() if packet.size for unit in annex_b.filter(packet)]
    description = b"v=0\r\ns=camera\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
    sequence, times = itertools.count(), itertools.count(0, 3600)

    def answer(request):
        reply = functools.partial(whole, protocol="RTSP/1.0")
        lines = [f"CSeq: {request.headers['CSeq']}"]
        if challenges := guard(request):
            yield reply(b"", *lines, *challenges, status="401 Unauthorized")
            return
        if request.method == "SETUP":
            lines += ["Session: 1;timeout=2", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"]
        yield reply(description * (request.method == "DESCRIBE"), *lines, "Public: GET_PARAMETER")
        for frame in frames if request.method in ("PLAY", "GET_PARAMETER") else ():
            units, stamp = [unit.rstrip(b"\0") for unit in frame.split(b"\0\0\1")[1:]], next(times)
            for unit in units:
                rtp = struct.pack(">BBHII", 0x80, 96 | 0x80 * (unit is units[-1]), next(sequence), stamp, 1) + unit
                yield b"$\0" + len(rtp).to_bytes(2) + rtp
            time.sleep(0.012)

    return answer


class Guard:
    """Checks logins. Each offer is a scheme, or a Digest's algorithm. Only `working` ones let anyone in."""

    def __init__(self, *offers, password="right", qop="", working=None, one_header=False):
        self.offers, self.password, self.qop, self.working = offers, password, qop, working or offers
        self.nonce, self.refusals, self._one_header = "first", 0, one_header

    def __call__(self, request):
        if any(self._passes(offer, request) for offer in self.working):
            return []
        self.refusals += 1
        digest = f'Digest realm="a, \\"b\\"", nonce="{self.nonce}", opaque="o", ' + f'qop="{self.qop}", ' * bool(
            self.qop
        )
        offers = [f"{digest}algorithm={offer}" if offer[:3] in ("MD5", "SHA") else offer for offer in self.offers]
        return [f"WWW-Authenticate: {offer}" for offer in ([", ".join(offers)] if self._one_header else offers)]

    def before(self, answer):
        """For HTTP."""
        return lambda request: whole(b"", *lines, status="401 No") if (lines := self(request)) else answer(request)

    def _passes(self, offer, request):
        header = request.headers.get("Authorization", "")
        if offer == "Basic":
            return header == "Basic " + base64.b64encode(f"admin:{self.password}".encode()).decode()
        got = {key: quoted or bare for key, quoted, bare in re.findall(r'(\w+)=(?:"([^"]*)"|([^, ]*))', header)}
        if (got.get("algorithm"), got.get("uri"), got.get("opaque")) != (offer, request.target, "o"):
            return False
        name = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}[offer.removesuffix("-sess")]

        def digest(text):
            return hashlib.new(name, text.encode()).hexdigest()

        secret = digest(f'admin:a, "b":{self.password}')
        if offer.endswith("-sess"):
            secret = digest(f"{secret}:{self.nonce}:{got.get('cnonce')}")
        nonces = f"{self.nonce}:{got.get('nc')}:{got.get('cnonce')}:auth" if self.qop else self.nonce
        return got["response"] == digest(f"{secret}:{nonces}:{digest(f'{request.method}:{request.target}')}")


@contextlib.contextmanager
def opened(text, recording=False, **options):
    settings = DecoderSettings(**options)
    source = Source.given(str(text), settings)
    with Video(source.as_recording() if recording else source, settings, lambda: None) as video:
        video.commit()
        yield video


def position(frame):
    """Which picture of a synthetic clip it is."""
    left = np.flatnonzero(frame.to_ndarray(format="rgb24")[..., 0].max(axis=0) > 120)[0]
    return round((left * synthetic.WIDTH / frame.width - 10) / 10)


def positions(text, count=None, **options):
    """Which pictures a source gives."""
    with opened(text, **options) as video:
        return [position(frame) for frame in itertools.islice(software.frames(video), count)]
