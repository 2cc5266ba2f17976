"""A decoder at the gateway, from before its `Hello` until its sockets close."""

import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field

from common.bus.protocol import StageInput, Welcome
from common.process.clock import running_time
from infer_node.bus.connection import Connection
from infer_node.bus.decoding_load import Decoding
from infer_node.bus.view_socket import ViewSocket


@dataclass(eq=False)
class Peer:
    """A decoder that cannot reconfigure is `draining` after an edit: it gets its last results, and is disconnected.

    With `spare_cpu`, it was told that software has room for its channel.
    """

    sock: socket.socket
    heard: float = field(default_factory=running_time)
    since: float = field(default_factory=running_time)
    token: bytes = field(default_factory=lambda: secrets.token_hex(8).encode())
    connection: Connection | None = None
    views: ViewSocket | None = None
    draining: bool = False
    spare_cpu: bool = False

    def close_views(self) -> None:
        if self.views:
            self.views.close()
        self.views = None

    def decoding(self, now: float) -> Decoding:
        """The channel's decoding load. Until the decoder reports its back end, it is assumed to follow `spare_cpu`."""
        assert self.connection
        channel = self.connection.channel
        online = channel.state == "online"
        in_software = channel.decoder != "nvdec" if online else self.spare_cpu
        return Decoding(channel.live, in_software, now - self.since, channel.cpu_seconds, online)

    def welcome(self, on_nvidia: bool) -> Welcome:
        assert self.connection
        importers = [stage.importer for stage in self.connection.analysis.stages]
        return Welcome(
            token=self.token,
            canvas=importers[0].canvas,
            memory=importers[0].memory.kind,
            render_node=importers[0].memory.render_node,
            slots=self.connection.budget,
            on_nvidia=on_nvidia,
            previews=self.connection.channel.watched,
            spare_cpu=self.spare_cpu,
            stages=tuple(StageInput(each.canvas, each.memory.kind) for each in importers),
        )

    def hang_up(self) -> None:
        """Disconnects a decoder that has gone or does not read. The next turn of the loop finds its socket closed."""
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)
