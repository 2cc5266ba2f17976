"""Logins and TLS, which must work alike under each version of PyAV."""

import os
import socket

import pytest

from decoder_node.errors import SourceError, UnfitSource, WrongPassword
from decoder_node.sources.network.login import Login, parse_challenges
from decoder_node.sources.network.rtsp_relay import RtspRelay
from testkit import synthetic
from tests.support.media import ffmpeg
from tests.support.servers import Guard, encoded, files, head, positions, rtsp_camera, whole

ADMIN = {"user": "admin", "password": "right"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    clip = synthetic.write_clip(folder / "a.mp4", (synthetic.picture(0, n) for n in range(100)), bf="0")
    ffmpeg("-i", clip, "-c", "copy", "-hls_playlist_type", "vod", folder / "a.m3u8")
    (folder / "a.jpg").write_bytes(encoded(0))
    return folder


@pytest.fixture
def play(serve, folder):
    """play(kind, guard) starts a camera of that kind, and checks its first pictures."""

    def check(kind, guard=None, certificate=None, **options):
        if kind == "rtsp":
            server = serve(rtsp_camera(folder / "a.mp4", guard or (lambda _: [])), certificate)
            url = f"{'rtsps' if certificate else 'rtsp'}://{server.host}/stream?a=1"
        else:
            server = serve(guard.before(files(folder)) if guard else files(folder), certificate)
            url = f"{server.url}/a.{kind}?a=1"
        got = positions(url, 3, recording=kind in ("mp4", "m3u8"), fps=100, **options)
        assert got == ([0, 0, 0] if kind == "jpg" else [0, 1, 2])

    return check


@pytest.mark.parametrize("kind", ["jpg", "rtsp"])
@pytest.mark.parametrize(
    ("offers", "more"),
    [
        (["Basic"], {}),
        (["MD5"], {"qop": "auth"}),
        (["SHA-256"], {}),
        (["SHA-256-sess"], {"qop": "auth-int, auth"}),
        (["SHA-512-256"], {"qop": "auth"}),
        (["MD5", "SHA-256"], {"working": ["MD5"]}),
        (["SHA-256", "MD5"], {"working": ["SHA-256"]}),
        (["Negotiate", "SHA-256", "MD5", "Basic"], {"working": ["SHA-256"], "one_header": True}),
    ],
    ids=str,
)
def test_the_right_password_works(play, kind, offers, more):
    play(kind, Guard(*offers, **more), **ADMIN)


@pytest.mark.parametrize("kind", ["mp4", "m3u8", "rtsp"])
def test_sha_256_works_over_tls_and_for_every_part_of_a_recording(play, kind, certificate):
    play(kind, Guard("SHA-256", qop="auth"), certificate(), **ADMIN)


@pytest.mark.parametrize("kind", ["jpg", "rtsp"])
@pytest.mark.parametrize(("given", "real"), [('a@b/c?#:,+ "ü', 'a@b/c?#:,+ "ü'), ("a%40b", "a%40b"), ("a%40b", "a@b")])
def test_awkward_passwords_are_encoded_once(play, kind, given, real):
    play(kind, Guard("SHA-256", password=real), user="admin", password=given)


@pytest.mark.parametrize("kind", ["jpg", "rtsp"])
@pytest.mark.parametrize(
    ("offers", "login", "reason"),
    [
        (["SHA-256", "MD5"], {"user": "admin", "password": "M4RK"}, "wrong user name or password"),
        (["SHA-256"], {}, "wrong user name or password"),
        (["NTLM", "Negotiate"], ADMIN, "a login by NTLM or Negotiate, which framebus cannot do"),
        (["SHA-3"], ADMIN, "a login by Digest with SHA-3, which framebus cannot do"),
    ],
)
def test_a_refusal_blames_the_password_or_names_the_scheme(play, kind, offers, login, reason):
    with pytest.raises(SourceError, match=rf"^\w+://[\d.:]+: [^:]*{reason}") as raised:
        play(kind, Guard(*offers), **login)
    assert "M4RK" not in str(raised.value)


def test_polls_reuse_a_nonce_until_it_expires(serve):
    guard = Guard("SHA-256", qop="auth")

    def answer(_):
        guard.nonce = str(len(server.requests) // 5)
        return whole(encoded(0))

    server = serve(guard.before(answer))
    assert len(positions(server.url, 8, fps=100, **ADMIN)) == 8
    assert 2 < guard.refusals < 6


def test_the_relay_signs_a_keep_alive_again_when_its_nonce_has_expired(serve, folder):
    guard = Guard("SHA-256", qop="auth", one_header=True)
    guard.offers = "Negotiate", "SHA-256"  # in one header, which no FFmpeg reads

    def expiring(request):
        guard.nonce = "second" if request.method == "GET_PARAMETER" else "first"
        return guard(request)

    server = serve(rtsp_camera(folder / "a.mp4", expiring))
    assert positions(f"rtsp://{server.host}", 110, **ADMIN) == [index % 25 for index in range(110)]


def test_the_relay_serves_nobody_who_lacks_its_token(serve):
    server = serve(lambda _: b"")
    camera = socket.create_connection(server.server_address, 10)
    with RtspRelay(camera, f"rtsp://admin:right@{server.host}/", "camera") as relay:
        host, port = relay.address.split("/")[2].split(":")
        with socket.create_connection((host, int(port)), 10) as stranger:
            stranger.sendall(b"DESCRIBE rtsp://camera/ RTSP/1.0\r\nCSeq: 1\r\n\r\n")
            assert stranger.recv(1) == b""
    assert not server.requests


def test_a_login_goes_to_no_other_host_and_is_not_shown_where_digest_is_offered(serve):
    other = serve(Guard("Basic").before(None))
    camera = serve(lambda _: head(f"Location: http://localhost:{other.server_address[1]}/", status="302 Found"))
    both = serve(Guard("Basic", "MD5", password="another").before(None))
    for server in (camera, both):
        with pytest.raises(WrongPassword):
            positions(server.url, **ADMIN)
    sent = [request.headers.get("Authorization", "")[:6] for request in other.requests + both.requests]
    assert sent == ["", "", "Digest"]


def test_ffmpegs_http_options_still_apply(serve, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    camera, proxy = serve(None), serve(Guard("Basic").before(lambda _: whole(encoded(3))))
    options = f"http_proxy={proxy.url}", "auth_type=basic", "user_agent=mine", "referer=here", "cookies=a=1; path=/"
    assert positions(f"{camera.url}/a.jpg", 1, ffmpeg_option=options, **ADMIN) == [3]
    ((_, target, headers),) = proxy.requests
    assert target == f"{camera.url}/a.jpg"
    assert [headers[name] for name in ("User-Agent", "Referer", "Cookie")] == ["mine", "here", "a=1"]


def test_the_example_of_rfc_7616(monkeypatch):
    class Fixed:
        def hex(self):
            return "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"

    monkeypatch.setattr(os, "urandom", lambda _: Fixed())
    login = Login("http://Mufasa:Circle%20of%20Life@example.org", "")
    nonce = "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"
    login.refused([f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=SHA-256, nonce="{nonce}"'])
    response = "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"
    assert f'response="{response}"' in login.authorization("GET", "/dir/index.html")


def test_sloppy_challenges():
    headers = ["NTLM TlRMTQ==", 'digest Realm = "x, Basic y",qop=auth,auth-int, algorithm="sha256" nonce=n, Basic']
    ntlm, digest, basic = parse_challenges(headers)
    assert (ntlm.scheme, digest.hash_name, basic.scheme) == ("NTLM", "sha256", "Basic")
    assert (digest.fields["realm"], digest.fields["nonce"]) == ("x, Basic y", "n")


@pytest.mark.parametrize("kind", ["jpg", "m3u8", "rtsp"])
def test_a_certificate_is_verified_only_on_request(play, kind, certificate, monkeypatch):
    own, foreign = certificate(), certificate("127.0.0.2")
    play(kind, certificate=foreign)
    play(kind, certificate=own, ffmpeg_option=("tls_verify=1", f"ca_file={own}"))
    with pytest.raises(SourceError, match=r"certificate is not trusted \(self.signed"):
        play(kind, certificate=own, ffmpeg_option=("tls_verify=1",))
    with pytest.raises(SourceError, match=r"certificate is not trusted \(IP address mismatch"):
        play(kind, certificate=foreign, ffmpeg_option=("tls_verify=1", f"ca_file={foreign}"))
    with pytest.raises(UnfitSource, match="ca_file"):
        play(kind, certificate=own, ffmpeg_option=("tls_verify=1", "ca_file=absent.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(own))
    play(kind, certificate=own, ffmpeg_option=("tls_verify=1",))


@pytest.mark.parametrize("kind", ["jpg", "m3u8", "rtsp"])
def test_a_signed_certificate_is_trusted_by_its_authority_or_by_itself(play, kind, certificate):
    authority = certificate("127.0.0.3")
    signed, sibling = certificate(authority=authority), certificate("127.0.0.2", authority)
    for trusted in (authority, signed):
        play(kind, certificate=signed, ffmpeg_option=("tls_verify=1", f"ca_file={trusted}"))
    with pytest.raises(SourceError, match="certificate is not trusted"):
        play(kind, certificate=signed, ffmpeg_option=("tls_verify=1", f"ca_file={sibling}"))


def test_the_segments_of_a_playlist_are_verified_too(serve, folder, certificate):
    store = serve(files(folder), certificate())
    playlist = (folder / "a.m3u8").read_bytes().replace(b"\na", f"\n{store.url}/a".encode())
    url = serve(lambda _: whole(playlist)).url
    assert positions(url, 3, recording=True) == [0, 1, 2]
    with pytest.raises(SourceError, match="not trusted"):
        positions(url, 3, recording=True, ffmpeg_option=("tls_verify=1",))
