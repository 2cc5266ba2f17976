"""`run --track`: the tracker, in the launcher's own process, so that no frame is lost on the way to it."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.process.clock import running_time
from common.process.signals import uninterrupted
from common.publish.publisher import Publisher
from framebus.checks import checked_message
from framebus.messages import topic
from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.counting.live import LiveTracker, open_tracker
from framebus_tools.analytics.counting.recount import Recount
from framebus_tools.analytics.tracked_frames import Body
from framebus_tools.printing import Result
from framebus_tools.run.archive.manifest import sources_in
from framebus_tools.run.jobs.job import Job
from framebus_tools.run.relaying import publishing_for
from framebus_tools.run.sinks import Sink
from infer_node.settings import NodeSettings

if TYPE_CHECKING:
    from framebus_tools.cluster.host import Host

log = logging.getLogger(__name__)

_NO_CAMERAS = ". Make the sources cameras of a site.yaml, or count an --output-dir with `framebus track --camera`"


class Outlet:
    """Publishes in the node's place, and keeps the tracked frames for the printer."""

    def __init__(self, publisher: Publisher, host: "Host | None") -> None:
        self.publisher, self.host = publisher, host
        self.tracked: list[Result] = []

    def publish(self, kind: str, channel: str, body: Body) -> None:
        if kind == "count" and (host := self.host) and host.ledger:
            if not (of_cluster := host.ledger.with_totals(channel, host.share.terms.get(channel), body)):
                return
            body = of_cluster
        self.publisher.publish(kind, channel, body)
        if kind == "det":
            self.tracked.append(body)


class Tracking:
    """A sink and a relay for the supervisor. `printer` gets the tracked frames."""

    def __init__(self, tracker: LiveTracker, outlet: Outlet, printer: Sink) -> None:
        self._tracker, self._outlet, self._printer = tracker, outlet, printer
        self._jobs: Mapping[str, Job] = {}
        self._serial = 0
        self._ticked, self.wants_previews = time.monotonic(), tracker.wants_previews
        self._for_snapshots = self._previews_for_snapshots()

    @property
    def watched(self) -> frozenset[bytes]:
        return self._for_snapshots | self._outlet.publisher.watched

    def count_again(self, stored: Mapping[Job, Path]) -> None:
        """Counts the inputs that `--resume` skips. The run that analysed them may have had no tracker."""
        sources = {folder: sources_in(folder) for folder in {file.parent for file in stored.values()}}
        with self._tracker.store.recounting():
            for job, file in stored.items():
                recount = Recount(Counting(self._tracker.store, self._tracker.site.rules, _nowhere, camera=job.channel))
                recount.read(file, sources[file.parent].get(file.name))
                recount.finish()

    def counts(self, channel: str) -> Body:
        """The totals so far, as in a `count/` message but with nobody `inside`."""
        rules = self._tracker.site.rules.of(channel)
        return self._tracker.store.counts(channel, rules.zones, rules.lines, {})

    def analysed(self, batch: Sequence[Result]) -> None:
        with uninterrupted():
            for result in batch:
                self._tracker.take(checked_message("det", dict(result)), running_time(), self._source_of(result))
        tracked, self._outlet.tracked = self._outlet.tracked, []
        if (host := self._outlet.host) and host.ledger:
            for frame in tracked:
                host.ledger.watch(frame, self._tracker.site.rules.of(frame["channel"]))
        if tracked:
            self._printer.analysed(tracked)

    def heard(self, kind: str, body: Result) -> None:
        message = checked_message(kind, dict(body))
        if kind == "preview" and self._outlet.publisher.is_watched(message.channel):
            self._outlet.publish(kind, message.channel, body)
        with uninterrupted():
            self._tracker.take(message, running_time())

    def finished(self, job: Job) -> None:
        with uninterrupted():
            self._tracker.end(job.channel, "ended")

    def tick(self, jobs: Mapping[str, Job], serial: int) -> None:
        self._jobs, now = jobs, running_time()
        if serial != self._serial:  # an edit that the node refuses must not change the rules either
            self._serial = serial
            self._tracker.reread_site()
            self._for_snapshots = self._previews_for_snapshots()
        self._outlet.publisher.read_subscriptions()
        if time.monotonic() - self._ticked >= 1:
            self._ticked = time.monotonic()
            with uninterrupted():
                self._tracker.tick(now)
                self._tick_ledger(now)
            self._outlet.publisher.publish_alive()

    def _tick_ledger(self, now: float) -> None:
        if (host := self._outlet.host) and host.ledger:
            host.ledger.tick(now)
            for camera in host.untracked:
                if (rules := self._tracker.site.rules.of(camera)).has_shapes:
                    host.ledger.expect(camera, rules.zones, rules.lines)

    def _previews_for_snapshots(self) -> frozenset[bytes]:
        cameras = self._tracker.site.rules.cameras if self.wants_previews else {}
        return frozenset(topic("preview", name) for name, rules in cameras.items() if rules.has_shapes)

    def _source_of(self, result: Result) -> str | None:
        """A file that loops counts anew each time, like a camera."""
        job = self._jobs.get(result["channel"])
        return job.identity if job and not job.endless and result["epoch"].startswith(job.position.series) else None


@contextmanager
def open_tracking(
    config: str | None,
    given: Mapping[str, Any],
    node: NodeSettings,
    jobs: Sequence[Job],
    printer: Sink,
    host: "Host | None" = None,
) -> Iterator[Tracking]:
    with (
        publishing_for(node, host) as publisher,
        open_tracker(config, given, (outlet := Outlet(publisher, host)).publish, subscribed=False) as tracker,
    ):
        channels = tracker.site.rules.cameras if host else [job.channel for job in jobs]
        if not any(tracker.site.rules.of(channel).has_shapes for channel in channels):
            advice = "" if host or any(job.camera for job in jobs) else _NO_CAMERAS
            log.warning("no channel has a zone or a line, so nothing is counted%s", advice)
        node.check()
        if node.publish:
            log.info("the tracker is publishing on %s", node.publish)
        if node.wait_for_subscriber:
            publisher.wait_for_subscriber()
        if node.private_endpoint:
            publisher.bind_private(node.private_endpoint)
        tracker.start()
        try:
            yield Tracking(tracker, outlet, printer)
        finally:
            with uninterrupted():
                tracker.stop()


def _nowhere(*_: object) -> None:
    pass
