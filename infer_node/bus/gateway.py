"""The node's end of the bus. Whatever a decoder does wrong costs only its own connection."""

import errno
import logging
import selectors
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Protocol, Self

import zmq

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import (
    Acknowledge,
    Announce,
    Free,
    Heartbeat,
    Hello,
    Message,
    OpenViews,
    Outdated,
    Ready,
    Reconfigure,
    Refusal,
    ViewsOpen,
    Volunteer,
)
from common.bus.views import Pieces
from common.errors import FramebusError, ProtocolError
from common.process.clock import running_time
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import NODE_STOPPED, Channels, TemporaryRefusal
from infer_node.bus.connection import Connection
from infer_node.bus.decoding_load import has_spare_cpu
from infer_node.bus.peer import Peer
from infer_node.bus.view_socket import ViewSocket
from infer_node.notices import Outcome

log = logging.getLogger(__name__)

_READS_PER_TURN = 256  # so that a flood cannot keep the loop from its other work
_MAX_PEERS = protocol.MAX_CHANNELS + 32  # a few more than can join, so that they can be told why not


class Receiver(Protocol):
    """Where the gateway passes decoders and their frames: the pipeline."""

    channels: Channels

    def join(self, hello: Hello, send: Callable[[Free], None]) -> Connection: ...

    def reconfigure(self, connection: Connection) -> None: ...

    def accept(self, connection: Connection, ready: Ready, now: float) -> None: ...

    def accept_views(self, connection: Connection, pieces: Pieces, now: float) -> None: ...

    def leave(self, connection: Connection, reason: str) -> None: ...


class Gateway:
    """Poll `router` for `read_frames`, and the gateway itself for `read_control`. `cpus` is how many we may use."""

    def __init__(
        self,
        bus: Bus,
        context: "zmq.Context[zmq.Socket[bytes]]",
        pipeline: Receiver,
        assignment: Assignment,
        on_nvidia: bool,
        cpus: float,
    ) -> None:
        self._pipeline, self._assignment, self._on_nvidia, self._cpus = pipeline, assignment, on_nvidia, cpus
        self._peers: dict[bytes, Peer] = {}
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

    def read_control(self) -> None:
        # Those already connected go first, so that a death frees its name before its successor asks for it.
        for key, _ in sorted(
            self._selector.select(0), key=lambda event: not (event[0].data and event[0].data.connection)
        ):
            if key.data is None:
                self._accept()
            elif key.fileobj is key.data.sock:
                self._read_from(key.data)
            else:
                self._read_views(key.data)

    def read_frames(self, now: float) -> None:
        for _ in range(_READS_PER_TURN):
            try:
                token, *parts = self.router.recv_multipart(zmq.DONTWAIT)
            except zmq.Again:
                return
            peer = self._peers.get(token)
            if peer is None or peer.connection is None or peer.draining:  # a file sends such frames again
                continue
            try:
                if len(parts) != 1:
                    raise ProtocolError(f"a message has {len(parts)} parts, not 1")
                for ready in protocol.decode(protocol.FRAMES_TO_NODE, parts[0]):
                    self._pipeline.accept(peer.connection, ready, now)
            except ProtocolError as error:
                self._refuse(peer, error)

    def drop_silent_and_drained(self) -> None:
        self.read_control()  # if it was the node that stood still, their heartbeats are waiting
        now = running_time()
        for peer in list(self._peers.values()):
            if now - peer.heard > protocol.SILENCE_SECONDS:
                self._drop(peer, f"the decoder was silent for {protocol.SILENCE_SECONDS:g} s")
            elif peer.draining and peer.connection and not peer.connection.pool.held:
                self._drop(peer, "the decoder reconnects, because its model or filter has changed")

    def follow_edit(self) -> None:
        """Refuse the decoders whose camera has changed or gone, and tell those whose model or filter has changed."""
        for peer in list(self._peers.values()):
            if connection := peer.connection:
                try:
                    if self._assignment.analysis_for(connection.hello) == connection.analysis:
                        continue
                    if connection.hello.reconfigures:
                        control.send(peer.sock, Outdated())
                    else:
                        peer.draining = True
                except FramebusError as error:
                    self._refuse(peer, error)
                except OSError:
                    self._drop(peer, "the decoder went away")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pipeline.channels.stop()
        for peer in list(self._peers.values()):
            self._drop(peer, NODE_STOPPED)
        self._close()

    def _accept(self) -> None:
        try:
            sock, _ = self._listener.accept()
        except OSError as error:  # it gave up before we came to it, or idle peers have used up our fds
            if error.errno == errno.EMFILE:
                self._drop_oldest_unidentified()
            return
        sock.setblocking(False)
        peer = Peer(sock)
        self._peers[peer.token] = peer
        self._selector.register(sock, selectors.EVENT_READ, peer)
        if len(self._peers) > _MAX_PEERS:
            self._drop_oldest_unidentified()

    def _drop_oldest_unidentified(self) -> None:
        """Drop the peer that has been connected longest without a Hello."""
        if oldest := next((peer for peer in self._peers.values() if peer.connection is None), None):
            self._drop(oldest, "")

    def _read_from(self, peer: Peer) -> None:
        if peer.token not in self._peers:
            return
        peer.heard = running_time()
        try:
            with control.receive(peer.sock) as (message, fds):
                self._handle(peer, message, fds)
        except FramebusError as error:
            self._refuse(peer, error)
        except (EOFError, OSError):
            self._drop(peer, "the decoder went away")

    def _read_views(self, peer: Peer) -> None:
        if not (peer.views and peer.connection):
            return
        try:
            with closing(peer.views.messages()) as messages:
                for message, fds in messages:
                    if isinstance(message, Announce):
                        peer.connection.cascade.announce(message, fds[0])
                    elif isinstance(message, Pieces):
                        self._pipeline.accept_views(peer.connection, message, time.monotonic())
        except FramebusError as error:
            self._refuse(peer, error)

    def _handle(self, peer: Peer, message: Message, fds: list[int]) -> None:
        match message, peer.connection:
            case Hello(version=version) | Volunteer(version=version), None if version != protocol.VERSION:
                raise ProtocolError(
                    f"the decoder speaks version {version} of the bus and the node {protocol.VERSION}: "
                    "run the same release on both"
                )
            case Volunteer() as request, None:
                control.send(peer.sock, self._assignment.offer(request, peer.heard))
            case Hello() as hello, None:
                peer.spare_cpu = self._on_nvidia and self._has_spare_cpu(hello)
                peer.connection = self._join(peer, hello)
                control.send(peer.sock, peer.welcome(self._on_nvidia))
            case Reconfigure(), Connection() as connection:
                self._pipeline.reconfigure(connection)
                peer.close_views()
                control.send(peer.sock, peer.welcome(self._on_nvidia))
            case Announce() as announce, Connection() as connection:
                connection.announce(announce, fds[0])
                control.send(peer.sock, Acknowledge(announce.pool, announce.slot))
            case OpenViews(), Connection() as connection if peer.views is None:
                peer.views = ViewSocket(fds[0], self._selector, peer, peer.hang_up)
                connection.cascade.send = peer.views.send
                control.send(peer.sock, ViewsOpen())
            case Heartbeat() as heartbeat, Connection() as connection:
                self._pipeline.channels.update(connection.channel, heartbeat)
            case _:
                raise ProtocolError("Hello must come first, and only once")

    def _join(self, peer: Peer, hello: Hello) -> Connection:
        try:
            return self._pipeline.join(hello, partial(self._send_free, peer))
        except FramebusError as error:
            if hello.revision and not isinstance(error, TemporaryRefusal):  # one more decoder would not help
                reason = f"the node refused this decoder: {error}"
                self._assignment.conclude(Outcome(hello.channel, "failed", reason, hello.revision, stays=True))
            raise

    def _has_spare_cpu(self, hello: Hello) -> bool:
        now, load = running_time(), self._pipeline.channels.node.load
        others = [peer.decoding(now) for peer in self._peers.values() if peer.connection]
        return has_spare_cpu(hello.live, others, self._cpus - (round(load["other"]) if load else 0))

    def _send_free(self, peer: Peer, message: Free) -> None:
        try:
            self.router.send_multipart((peer.token, protocol.encode(message)), zmq.DONTWAIT)
        except zmq.ZMQError:
            peer.hang_up()

    def _refuse(self, peer: Peer, error: FramebusError) -> None:
        temporary = isinstance(error, TemporaryRefusal)
        if not temporary:
            who = f"the decoder of channel {peer.connection.channel.name}" if peer.connection else "a decoder"
            log.warning("refused %s: %s", who, error)
        with suppress(OSError):
            control.send(peer.sock, Refusal(str(error), temporary))
        self._drop(peer, str(error) if temporary else f"the decoder was refused: {error}")

    def _drop(self, peer: Peer, reason: str) -> None:
        del self._peers[peer.token]
        self._selector.unregister(peer.sock)
        peer.sock.close()
        peer.close_views()
        if peer.connection:
            self._pipeline.leave(peer.connection, reason)
