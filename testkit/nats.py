"""Real NATS servers on loopback, with JetStream."""

import asyncio
import json
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgpack
import nats

from framebus_tools.cluster.jetstream import open_streams
from testkit.cameras import HOST, free_port


class NatsServers:
    """Several form a cluster, whose clients learn of the others if they `advertise`. `config` is for each."""

    def __init__(self, folder: Path, count: int = 1, config: str = "", advertise: bool = False) -> None:
        self.ports, self._monitors, routes = ([free_port() for _ in range(count)] for _ in range(3))
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self.stores = [folder / f"nats-{port}" for port in self.ports]
        peers = ", ".join(f'"nats://{HOST}:{port}"' for port in routes)
        for store, port, monitor, route in zip(self.stores, self.ports, self._monitors, routes, strict=True):
            text = f'server_name: s{port}\nlisten: "{HOST}:{port}"\nhttp: "{HOST}:{monitor}"\n'
            text += f'jetstream {{store_dir: "{store}"}}\n{config}\n'
            if count > 1:
                hidden = json.dumps(not advertise)
                text += f'cluster {{name: test, listen: "{HOST}:{route}", routes: [{peers}], no_advertise: {hidden}}}\n'
            store.with_suffix(".conf").write_text(text)

    @property
    def address(self) -> str:
        return address_of(self.ports)

    def start(self, *indices: int) -> None:
        """Those, or all. It returns when they listen, which is before they have a leader."""
        for index in indices or range(len(self.ports)):
            with self.stores[index].with_suffix(".log").open("a") as log:
                command = "nats-server", "-c", self.stores[index].with_suffix(".conf")
                self.processes[index] = subprocess.Popen(command, stdout=log, stderr=log)
        for index in indices or range(len(self.ports)):
            _until(lambda: "now" in self._monitor(index, "varz"))  # noqa: B023

    def kill(self, *indices: int) -> None:
        for index in indices or list(self.processes):
            self.processes[index].kill()
            self.processes.pop(index).wait()

    def leader(self, stream: str = "KV_framebus") -> int:
        names: list[str] = []

        def is_known() -> bool:
            accounts = self._monitor(min(self.processes), "jsz?streams=true").get("account_details", [])
            streams = [each for account in accounts for each in account.get("stream_detail", [])]
            names.extend(filter(None, (each["cluster"].get("leader") for each in streams if each["name"] == stream)))
            return bool(names)

        _until(is_known)
        return self.ports.index(int(names[0][1:]))

    def events(self) -> list[dict[str, Any]]:
        """What is in the stream, as any consumer gets it."""

        async def read() -> list[dict[str, Any]]:
            client = await nats.connect(f"nats://{HOST}:{self.ports[min(self.processes)]}", allow_reconnect=False)
            try:
                stored = (await client.jetstream().stream_info("FRAMEBUS_EVENTS")).state.messages
                consumer = await client.jetstream().subscribe("framebus.event.>", ordered_consumer=True)
                return [msgpack.unpackb((await consumer.next_msg(10)).data) for _ in range(stored)]
            finally:
                await client.close()

        for _ in range(10):  # a server may be down or catching up
            with suppress(nats.errors.Error, TimeoutError):
                return asyncio.run(read())
            time.sleep(1)
        return asyncio.run(read())

    def fill(self, crossings: int) -> None:
        """Puts that many made-up events into the stream, a second apart and over ten cameras."""

        async def write() -> None:
            client = await nats.connect(f"nats://{HOST}:{self.ports[0]}", allow_reconnect=False)
            await open_streams(js := client.jetstream(), None)
            what = {"v": 1, "node": "n", "type": "cross", "name": "door", "direction": "in", "label": "person"}
            for number in range(crossings):
                event = what | {"channel": f"c{number % 10}", "seq": number, "id": f"{number:016x}", "track_id": number}
                event |= {"box": [0.0] * 4, "epoch": "e", "frame": number, "pts": 1.0 * number, "time": 1.7e9 + number}
                send = js.publish if number % 1000 == 999 or number == crossings - 1 else client.publish
                await send(f"framebus.event.{event['channel']}", msgpack.packb(event))
            await client.close()

        asyncio.run(write())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _monitor(self, index: int, path: str) -> dict[str, Any]:
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://{HOST}:{self._monitors[index]}/{path}", timeout=2) as page,
        ):
            return dict(json.load(page))
        return {}


def address_of(ports: list[int]) -> str:
    return "nats://" + ",".join(f"{HOST}:{port}" for port in ports)


def _until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError("nats-server is not ready")
        time.sleep(0.05)
