"""The node's end of the bus. Whatever a decoder does wrong costs only its own connection."""

import errno
import logging
import secrets
import selectors
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import zmq

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import Acknowledge, Announce, Free, Heartbeat, Hello, Message, Refusal, Volunteer, Welcome
from common.errors import FramebusError, ProtocolError
from infer_node.bus.channels import TemporaryRefusal
from infer_node.bus.connection import Connection
from infer_node.pipeline import Pipeline

log = logging.getLogger(__name__)

_READS_PER_TURN = 256  # so that a flood cannot keep the loop from its other work
_MAX_PEERS = protocol.MAX_CHANNELS + 32  # a few more than are welcome, so that they can be told why not


@dataclass(eq=False)
class _Peer:
    sock: socket.socket
    heard: float
    token: bytes = field(default_factory=lambda: secrets.token_hex(8).encode())
    connection: Connection | None = None
    hello: Hello | None = None


class Gateway:
    """Poll `router` for `read_frames`, and the gateway itself for `read_control`."""

    def __init__(
        self, bus: Bus, context: "zmq.Context[zmq.Socket[bytes]]", pipeline: Pipeline, on_nvidia: bool = False
    ) -> None:
        self._pipeline, self._on_nvidia = pipeline, on_nvidia
        self._peers: dict[bytes, _Peer] = {}
        with ExitStack() as stack:
            self.router = stack.enter_context(context.socket(zmq.ROUTER))
            self.router.linger = 0
            self.router.router_mandatory = True  # a Free that vanished would leak its slot
            self.router.maxmsgsize = protocol.MAX_MESSAGE_BYTES
            self._listener = stack.enter_context(control.new_socket())
            try:
                self.router.bind(bus.frames_endpoint)
                self._listener.bind(str(bus.control))
            except (OSError, zmq.ZMQError) as error:
                raise FramebusError(f"cannot make sockets in the bus {bus.directory}: {error.strerror}") from None
            self._listener.listen(_MAX_PEERS)
            self._listener.setblocking(False)
            self._selector = stack.enter_context(selectors.EpollSelector())
            self._selector.register(self._listener, selectors.EVENT_READ)
            self._close = stack.pop_all().close

    def fileno(self) -> int:
        return self._selector.fileno()

    def read_control(self, now: float) -> None:
        # Those already connected go first, so that a death frees its name before its successor asks for it.
        for key, _ in sorted(
            self._selector.select(0), key=lambda event: not (event[0].data and event[0].data.connection)
        ):
            if key.data is None:
                self._accept(now)
            else:
                self._read_from(key.data, now)

    def read_frames(self, now: float) -> None:
        for _ in range(_READS_PER_TURN):
            try:
                token, *parts = self.router.recv_multipart(zmq.DONTWAIT)
            except zmq.Again:
                return
            peer = self._peers.get(token)
            if peer is None or peer.connection is None:  # from an earlier connection
                continue
            try:
                if len(parts) != 1:
                    raise ProtocolError(f"a message has {len(parts)} parts, not 1")
                loans = protocol.decode(protocol.FRAMES_TO_NODE, parts[0])
                for ready in loans if isinstance(loans, list) else [loans]:
                    self._pipeline.accept(peer.connection, ready, now)
            except ProtocolError as error:
                self._refuse(peer, error)

    def drop_silent_decoders(self, now: float) -> None:
        self.read_control(now)  # if it was the node that stood still, their heartbeats are waiting
        for peer in list(self._peers.values()):
            if now - peer.heard > protocol.SILENCE_SECONDS:
                self._drop(peer, f"the decoder was silent for {protocol.SILENCE_SECONDS:g} s")

    def drop_the_outdated(self) -> None:
        """Send away the decoders whose camera has been changed or removed. They will ask for another."""
        for peer in list(self._peers.values()):
            try:
                if peer.hello:
                    self._pipeline.roster.check(peer.hello)
            except TemporaryRefusal as error:
                self._refuse(peer, error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for peer in list(self._peers.values()):
            self._drop(peer, "the node stopped")
        self._close()

    def _accept(self, now: float) -> None:
        try:
            sock, _ = self._listener.accept()
        except OSError as error:  # it gave up before we came to it, or strangers have used up our fds
            if error.errno == errno.EMFILE:
                self._drop_a_stranger()
            return
        sock.setblocking(False)
        peer = _Peer(sock, now)
        self._peers[peer.token] = peer
        self._selector.register(sock, selectors.EVENT_READ, peer)
        if len(self._peers) > _MAX_PEERS:
            self._drop_a_stranger()

    def _drop_a_stranger(self) -> None:
        """The one that has been connected longest without saying Hello."""
        if stranger := next((peer for peer in self._peers.values() if peer.connection is None), None):
            self._drop(stranger, "")

    def _read_from(self, peer: _Peer, now: float) -> None:
        if peer.token not in self._peers:
            return
        peer.heard = now
        try:
            with control.receive(peer.sock) as (message, fds):
                self._handle(peer, message, fds)
        except FramebusError as error:
            self._refuse(peer, error)
        except (EOFError, OSError):
            self._drop(peer, "the decoder went away")

    def _handle(self, peer: _Peer, message: Message, fds: list[int]) -> None:
        match message, peer.connection:
            case Hello(version=version) | Volunteer(version=version), None if version != protocol.VERSION:
                raise ProtocolError(
                    f"the decoder speaks version {version} of the bus and the node {protocol.VERSION}: "
                    "run the same release on both"
                )
            case Volunteer(), None:
                control.send(peer.sock, self._pipeline.roster.offer(peer.heard))
            case Hello() as hello, None:
                peer.hello = hello
                peer.connection = self._pipeline.join(hello, partial(self._send_free, peer))
                control.send(peer.sock, self._welcome(peer.token, peer.connection))
            case Announce() as announce, Connection() as connection:
                connection.announce(announce, fds[0])
                control.send(peer.sock, Acknowledge(announce.pool, announce.slot))
            case Heartbeat() as beat, Connection() as connection:
                self._pipeline.channels.update(connection.channel, beat)
            case _:
                raise ProtocolError("Hello must come first, and only once")

    def _welcome(self, token: bytes, connection: Connection) -> Welcome:
        memory, budget, watched = connection.memory, connection.queue.budget, connection.channel.watched
        return Welcome(token, memory.canvas, memory.kind, memory.render_node, budget, self._on_nvidia, watched)

    def _send_free(self, peer: _Peer, message: Free) -> None:
        try:
            self.router.send_multipart((peer.token, protocol.encode(message)), zmq.DONTWAIT)
        except zmq.ZMQError:  # it has gone, or does not read; the next turn of the loop finds it closed
            with suppress(OSError):
                peer.sock.shutdown(socket.SHUT_RDWR)

    def _refuse(self, peer: _Peer, error: FramebusError) -> None:
        temporary = isinstance(error, TemporaryRefusal)
        if not temporary:
            who = f"the decoder of channel {peer.connection.channel.name}" if peer.connection else "a decoder"
            log.warning("refused %s: %s", who, error)
        with suppress(OSError):
            control.send(peer.sock, Refusal(str(error), temporary))
        self._drop(peer, str(error) if temporary else f"the decoder was refused: {error}")

    def _drop(self, peer: _Peer, reason: str) -> None:
        del self._peers[peer.token]
        self._selector.unregister(peer.sock)
        peer.sock.close()
        if peer.connection:
            self._pipeline.leave(peer.connection, reason)
