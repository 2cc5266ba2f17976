"""Publishes in the node's place. A host of a cluster does, so that it keeps its connection when its node restarts."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import zmq

from common.publish.publisher import Mirror, Publisher
from framebus_tools.printing import Result
from framebus_tools.run.jobs.job import Job
from infer_node.settings import NodeSettings


class Relaying:
    """A sink and a relay for the supervisor, for a run with no tracker."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._ticked = publisher, time.monotonic()

    @property
    def watched(self) -> frozenset[bytes]:
        return self._publisher.watched

    def analysed(self, batch: Sequence[Result]) -> None:
        for result in batch:
            self._publisher.publish("det", result["channel"], result)

    def heard(self, kind: str, body: Result) -> None:
        self._publisher.publish(kind, body["channel"], body)

    def finished(self, job: Job) -> None:
        pass

    def tick(self, jobs: Mapping[str, Job], serial: int) -> None:
        self._publisher.read_subscriptions()
        if time.monotonic() - self._ticked >= 1:
            self._ticked = time.monotonic()
            self._publisher.publish_alive()


@contextmanager
def publishing_for(node: NodeSettings, mirror: Mirror | None) -> Iterator[Publisher]:
    with (
        zmq.Context() as context,
        Publisher(context, node.publish, node.secret_key, node.allowed_keys, mirror) as publisher,
    ):
        yield publisher
