"""Real network cameras on loopback: mediamtx, fed by ffmpeg."""

import base64
import hashlib
import json
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from random import SystemRandom
from typing import Self

HOST = "127.0.0.1"
_PORTS = cycle(SystemRandom().sample(range(10_000, 32_000), 22_000))


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    """Another at each call. It is below those that the kernel hands out, so it stays free until its server starts."""
    while True:
        with socket.socket(type=kind) as probe, suppress(OSError):
            probe.bind((HOST, port := next(_PORTS)))
            return port


def play(clip: Path, *output: str) -> list[str]:
    """The command that streams a clip to `output` in real time, in a loop."""
    return ["ffmpeg", "-nostdin", "-v", "error", "-re", "-stream_loop", "-1", "-i", str(clip), *output]


class CameraServer:
    """Serves each clip at its name. Only RTSP over TCP listens, unless `settings` turn more on."""

    def __init__(
        self, folder: Path, clips: Mapping[str, Path], logins: Mapping[str, str] | None = None, **settings: object
    ) -> None:
        self.port, self._clips = free_port(), clips
        self._config, self._log = folder / f"mediamtx-{self.port}.yml", folder / f"mediamtx-{self.port}.log"
        self._server: subprocess.Popen[bytes] | None = None
        self._feeders: dict[str, subprocess.Popen[bytes]] = {}
        users = [{"user": "any", "permissions": [{"action": "publish"}, *[{"action": "read"}] * (not logins)]}]
        for user, password in (logins or {}).items():
            digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
            users.append({"user": user, "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]})
        config = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"{HOST}:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": users,
            "paths": {name: {} for name in clips},
        }
        self._config.write_text(json.dumps(config | settings))

    @property
    def pid(self) -> int:
        assert self._server
        return self._server.pid

    def address(self, name: str, port: int | None = None) -> str:
        return f"rtsp://{HOST}:{port or self.port}/{name}"

    def start(self) -> None:
        with self._log.open("w") as log:
            self._server = subprocess.Popen(["mediamtx", self._config], stdout=log, stderr=log, cwd=self._log.parent)
        self._wait_for_log("[RTSP] listener opened")
        for name in self._clips:
            self.start_camera(name)
        for name in self._clips:
            self._wait_for_log(f"is publishing to path '{name}'")

    def start_camera(self, name: str) -> None:
        output = "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", self.address(name)
        self._feeders[name] = subprocess.Popen(play(self._clips[name], *output), stderr=subprocess.DEVNULL)

    def stop_camera(self, name: str) -> None:
        _kill(self._feeders.pop(name))

    def stop(self) -> None:
        if self._server:
            _kill(self._server)
        for name in list(self._feeders):
            self.stop_camera(name)

    def log(self) -> str:
        return self._log.read_text()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_for_log(self, text: str) -> None:
        deadline = time.monotonic() + 20
        while text not in self.log():
            if time.monotonic() > deadline:
                raise TimeoutError(f"mediamtx never said {text!r}:\n{self.log()}")
            time.sleep(0.02)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
