import contextlib
import functools

import pytest

from testkit import synthetic
from testkit.cameras import CameraServer
from testkit.proxy import Proxy
from tests.support.processes import program


@pytest.fixture(scope="session")
def camera_clip(tmp_path_factory):
    return functools.cache(functools.partial(synthetic.camera_clip, tmp_path_factory.mktemp("cameras")))


@pytest.fixture
def cameras(tmp_path, camera_clip):
    """cameras(n) starts a real RTSP server, whose camera "c0" shows channel 0, and so on."""
    program("mediamtx"), program("ffmpeg")
    with contextlib.ExitStack() as stack:

        def serve(count=1, logins=None, **settings):
            clips = {f"c{channel}": camera_clip(channel) for channel in range(count)}
            return stack.enter_context(CameraServer(tmp_path, clips, logins, **settings))

        yield serve


@pytest.fixture
def proxy():
    """proxy(server) puts a bad network in front of it."""
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(Proxy(server.port))
