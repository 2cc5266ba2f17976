"""The tracker's loop: frames in; tracked frames, events and counts out."""

import logging
import math
import select
import time
from collections.abc import Mapping
from typing import Any

import zmq

from common.process.clock import running_time
from common.process.signals import StopSignal
from common.publish.publisher import Publisher
from framebus import Frame, Subscriber
from framebus.messages import Message
from framebus_tools.analytics.counting.live import LiveTracker, open_tracker
from framebus_tools.services.fair_queue import FairQueue
from framebus_tools.services.listening import checked, subscribed
from framebus_tools.settings import ListenSettings, PublishSettings

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.02  # reading and tracking take turns
_WAIT_SECONDS, _LULL_SECONDS = 0.1, 0.01
_DRAIN_SECONDS, _STOP_SECONDS = 6.0, 9.0  # Docker kills after 10 s
_RECEIVE_BYTES = 128 << 10  # so that what a replay has delivered can be counted in that time
_CAMERA_SECONDS = 5.0


class Intake:
    """Reads ahead of the tracker. At a full queue it stops reading if that delays no camera, and else drops frames."""

    def __init__(self, subscriber: Subscriber) -> None:
        self.queue, self._subscriber = FairQueue(), subscriber
        self._blocking_channel = ""
        self._camera_heard_at = self._warned_at = -math.inf

    @property
    def has_only_files(self) -> bool:
        """Whether no live camera was heard lately. Files and replays can wait for us."""
        return time.monotonic() - self._camera_heard_at > _CAMERA_SECONDS

    def read(self, wait: float) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        while not self.queue.is_full(self._blocking_channel) and time.monotonic() < deadline:
            try:
                self._put(checked(next(self._subscriber.messages(wait))))
            except TimeoutError:
                return
            except ValueError as error:
                if time.monotonic() - self._warned_at > 1:
                    log.warning("a message is left out: %s", error)
                    self._warned_at = time.monotonic()
            wait = 0

    def _put(self, message: Message) -> None:
        self.queue.put(message)
        if isinstance(message, Frame) and message.file is None and not message.replayed:
            self._camera_heard_at = time.monotonic()
        if message.replayed or self.has_only_files:
            self._blocking_channel = message.channel
        else:
            self.queue.shed(message.channel)


def serve(
    listen: ListenSettings, publish: PublishSettings, config: str | None, given: Mapping[str, Any], stop: StopSignal
) -> None:
    """Returns after SIGINT or SIGTERM, when every object has exited its zones."""
    with (
        zmq.Context() as context,
        Publisher(context, publish.publish, publish.secret_key, publish.allowed_keys) as publisher,
        open_tracker(config, given, publisher.publish, subscribed=True) as tracker,
    ):
        tracker.start()
        topics = ("det", "status", "preview") if tracker.wants_previews else ("det", "status")
        with subscribed(listen, topics, _RECEIVE_BYTES) as subscriber:
            intake, stop.grace, ticked = Intake(subscriber), _STOP_SECONDS, time.monotonic()
            log.info("ready: publishing on %s", publish.publish)
            while not select.select([stop], [], [], 0)[0]:
                intake.read(0 if intake.queue else _WAIT_SECONDS)
                now = _track(tracker, intake.queue, _SLICE_SECONDS)
                if time.monotonic() - ticked >= 1:
                    ticked = time.monotonic()
                    if tracker.site.has_changed():
                        tracker.reread_site()
                    tracker.tick(now)
                    publisher.read_subscriptions()
                    publisher.publish_alive()
            _drain(tracker, intake)
            tracker.stop()


def _drain(tracker: LiveTracker, intake: Intake) -> None:
    """Counts the frames that were sent already. A script may stop us as soon as its replay or its file has ended."""
    deadline = time.monotonic() + (_DRAIN_SECONDS if intake.has_only_files else _WAIT_SECONDS)
    while time.monotonic() < deadline:
        _track(tracker, intake.queue, _SLICE_SECONDS)
        if not intake.queue:
            intake.read(_LULL_SECONDS)
            if not intake.queue:
                return
    if intake.has_only_files:
        log.warning("stopped with frames still waiting: they are not counted, and their time is not watched")


def _track(tracker: LiveTracker, queue: FairQueue, seconds: float) -> float:
    now, deadline = running_time(), time.monotonic() + seconds
    while time.monotonic() < deadline and (message := queue.take()):
        tracker.take(message, now)
    return now
