"""Passes a cluster's messages from NATS into a ZeroMQ socket, so that a subscriber reads them like a node's."""

import asyncio
from contextlib import suppress

import zmq
from nats.aio.client import Client
from nats.aio.msg import Msg

from framebus.cluster.address import ALIVE_SUBJECT, PREVIEWS_SUBJECT, Cluster, subject, topic_of
from framebus.cluster.background import Background
from framebus.cluster.connection import Connector
from framebus.messages import ALIVE_TOPIC

_QUEUE_LIMIT = 10_000  # as in a node: a slower reader misses the newest
_ASK_SECONDS = 1.0


class Receiver:
    """`socket` gets the messages whose topics start with one of `prefixes`."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", cluster: Cluster, prefixes: list[bytes]) -> None:
        connector, self._prefixes = Connector(cluster), tuple(prefixes)
        self.socket, self._inlet = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        self._inlet.sndhwm = _QUEUE_LIMIT
        self.socket.bind("inproc://nats")
        self._inlet.connect("inproc://nats")
        self._background = Background(connector.keep_running(self._listen))

    def close(self) -> None:
        self._background.close()

    async def _listen(self, client: Client) -> None:
        for name in (ALIVE_SUBJECT, *_subjects(self._prefixes)):
            await client.subscribe(name, cb=self._pass_on)
        previews = b" ".join(prefix for prefix in self._prefixes if prefix.startswith(b"preview/"))
        while client.is_connected:
            if previews:
                await client.publish(PREVIEWS_SUBJECT, previews)
            await asyncio.sleep(_ASK_SECONDS)

    async def _pass_on(self, message: Msg) -> None:
        topic = ALIVE_TOPIC if message.subject == ALIVE_SUBJECT else topic_of(message.subject)
        if topic == ALIVE_TOPIC or topic.startswith(self._prefixes):
            with suppress(zmq.Again):
                self._inlet.send_multipart((topic, message.data), zmq.DONTWAIT)


def _subjects(prefixes: tuple[bytes, ...]) -> set[str]:
    """Only one subscription keeps a preview before its frame, so a reader of both takes all kinds in one."""
    wanted = [prefix.decode().split("/")[:2] for prefix in prefixes]
    takes_all = {"det", "preview"} <= {kind for kind, _ in wanted}
    return {subject("*" if takes_all else kind, channel or "*") for kind, channel in wanted}
