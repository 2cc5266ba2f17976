"""A process's place in a cluster. NATS has a thread of its own, so nothing here ever waits for it."""

import asyncio
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from msgspec.structs import replace
from nats.aio.client import Client

from common.process.clock import running_time
from common.publish.publisher import asks_for_previews
from common.sanitize import listed, printable
from framebus.cluster.address import subject
from framebus.cluster.background import Background
from framebus.cluster.connection import Connector
from framebus_tools.cluster.access import check_login, connector_for
from framebus_tools.cluster.events.ledger import Ledger
from framebus_tools.cluster.events.spool import open_spool
from framebus_tools.cluster.events.uploading import Uploader
from framebus_tools.cluster.forwarding import Forwarder
from framebus_tools.cluster.leasing.member import Member, Situation
from framebus_tools.cluster.leasing.sync import BucketSync
from framebus_tools.cluster.records import Beat, State
from framebus_tools.settings import ClusterSettings, HistorySettings
from infer_node.configuration import Configuration
from infer_node.hosting import Pulse
from infer_node.notices import Share
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)

_STUCK_SECONDS = 4.0  # a node's pulses are a second apart
_LEAVE_SECONDS, _LAST_SECONDS = 6.0, 2.0  # Docker kills after 10 s
_MOST_SKEW_SECONDS = 1.0
_DIFFERENCE_SECONDS = 3.0  # an edit does not reach all hosts at once


class Host:
    """It is an `infer_node.hosting.Hosting`. `share` and `watched` are only ever replaced whole."""

    def __init__(self, settings: ClusterSettings, configuration: Configuration, ledger: Ledger | None) -> None:
        self.share, self.ledger, self._configuration = Share({}), ledger, configuration
        self.name = printable(settings.host_name or socket.gethostname())[:64]
        self._beat = Beat(self.name, "starting", configuration.digest, settings.capacity, tracks=bool(ledger))
        self._member, self._forwarder = Member(secrets.token_hex(6)), Forwarder()
        self._sync = BucketSync(self._member, self._situation, self._stepped)
        self._pulse: tuple[float, Pulse] | None = None
        self._first_frames: dict[str, tuple[int, float]] = {}
        self._failures: dict[str, int] = {}
        self.untracked: list[str] = []  # the cameras of hosts that do not track
        self._leave_by, self._alike_at = math.inf, math.inf
        self._is_stopped = self._awaits_successors = False
        self._background: Background | None = None

    @property
    def watched(self) -> frozenset[bytes]:
        return self._forwarder.watched

    def has_left(self) -> bool:
        """Raises what has ended the thread, if anything has."""
        if self._background and self._background.outcome.done():
            self._background.outcome.result()
        now = time.monotonic()
        is_needed = self._awaits_successors and self._member.is_informed(now) and now < self._leave_by
        return self._leave_by < math.inf and not is_needed

    def follow(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def note_pulse(self, pulse: Pulse) -> None:
        self._pulse = running_time(), pulse

    def leave(self) -> None:
        """A signal's handler may call it."""
        self._leave_by = min(self._leave_by, time.monotonic() + _LEAVE_SECONDS)

    def send(self, kind: str, channel: str, body: Mapping[str, Any], payload: bytes) -> None:
        if kind == "event":
            if self.ledger:
                self.ledger.add_event(channel, body, payload)
            return
        if not (body.get("moved") or (kind == "preview" and not asks_for_previews(self.watched, channel))):
            self._forwarder.send(subject(kind, channel), payload)
        if not (term := body.get("term")):
            return
        if kind == "det" and self._first_frames.get(channel, (0,))[0] < term:
            self._first_frames[channel] = term, body["time"]
        elif kind == "status" and body["state"] in ("offline", "ended", "failed"):
            self._failures[channel] = term

    def start(self, connector: Connector, keep_days: float | None) -> None:
        uploaders = [Uploader(self.ledger, lambda: self._member.held, keep_days)] if self.ledger else []

        async def work(client: Client) -> None:
            uploads = (uploader.run(client) for uploader in uploaders)
            await asyncio.gather(self._forwarder.run(client), self._sync.run(client), *uploads)

        self._background = Background(connector.keep_running(work))

    def stop(self) -> None:
        """Waits a little for the last messages and events, and then tells the others that our cameras are free."""
        if self.ledger:
            self.ledger.save_spans()
        self._wait_until(lambda: self._forwarder.is_idle and not (self.ledger and self.ledger.due))
        self._is_stopped = True
        self._wait_until(lambda: bool(self._sync.said and self._sync.said.state == "stopped"))
        if self._background:
            self._background.close()
        if self.ledger and self.ledger.waiting:
            log.warning("%d events wait in %s for this host's next start", self.ledger.waiting, self.ledger.spool.path)

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _LAST_SECONDS
        while not is_done() and (now := time.monotonic()) < deadline and self._member.is_informed(now):
            time.sleep(0.02)

    def _state(self) -> State:
        if self._is_stopped or self._leave_by < math.inf:
            return "stopped" if self._is_stopped else "leaving"
        if self._pulse is None:
            return "starting"
        return "ready" if running_time() - self._pulse[0] < _STUCK_SECONDS else "stuck"

    def _situation(self) -> Situation:
        state, configuration = self._state(), self._configuration
        if state != self._beat.state and "stuck" in (state, self._beat.state) and state in ("stuck", "ready"):
            log.warning("the node is %s", "stuck, so other hosts may take its cameras" if state == "stuck" else "back")
        pulse = self._pulse[1] if self._pulse else Pulse()
        skew = round(self._sync.offset) if abs(self._sync.offset) > _MOST_SKEW_SECONDS else 0
        facts = {"limit": pulse.limit, "bottleneck": pulse.bottleneck, "more": pulse.more, "skew": skew}
        self._beat = replace(self._beat, state=state, site=configuration.digest, **facts)
        return Situation(self._beat, configuration.cameras or (), pulse.starved, self._first_frames, self._failures)

    def _stepped(self) -> None:
        member, before = self._member, self.share
        self._awaits_successors = member.awaits_successors()
        not_tracking = {host for host, beat in member.living_hosts().items() if not beat.tracks}
        self.untracked = [camera for camera, lease in member.roster.leases.items() if lease.host in not_tracking]
        terms = {name: lease.term for name, lease in member.held.items()}
        has_joined = before.has_joined or member.is_informed(time.monotonic())
        share = Share(terms, member.unassigned, self._warning(), has_joined)
        if share == before:
            return
        self.share = share
        for verb, names in (
            ("took", share.terms.keys() - before.terms),
            ("let go of", before.terms.keys() - share.terms),
        ):
            if names:
                log.info("%s %s", verb, listed(sorted(names)))
        if names := share.unassigned.keys() - before.unassigned:
            log.warning("no host has room for %s", listed(sorted(names)))
        if share.warning and share.warning != before.warning:
            log.warning("%s", share.warning)

    def _warning(self) -> str:
        now, living, warnings = time.monotonic(), self._member.living_hosts().values(), []
        if others := sorted({beat.name for beat in living if beat.site != self._beat.site}):
            warnings.append(f"the site.yaml of host {self.name} differs from that of {listed(others)}")
        if any(beat.tracks for beat in living) and (others := sorted({b.name for b in living if not b.tracks})):
            warnings.append(f"the cameras of {listed(others)} are not counted: every host needs --track")
        if not warnings or self._alike_at == math.inf:
            self._alike_at = now
        if now - self._alike_at < _DIFFERENCE_SECONDS:
            warnings.clear()
        if self._beat.skew:
            warnings.append(
                f"the clock of host {self.name} differs from NATS's, so a camera that moves may be miscounted"
            )
        return printable("; ".join(warnings))


@contextmanager
def open_host(
    settings: ClusterSettings, node: NodeSettings, configuration: Configuration, history: HistorySettings | None = None
) -> Iterator[Host]:
    """A host that tracks has a `history`."""
    connector = connector_for(str(settings.cluster), settings)
    check_login(connector)
    with ExitStack() as stack:
        ledger = None
        if history:
            ledger = Ledger(stack.enter_context(open_spool(history.state, node.cache, connector.cluster.servers)))
        host = Host(settings, configuration, ledger)
        log.info("joining the cluster at %s as %s", connector.cluster, host.name)
        host.start(connector, history.keep_days if history else None)
        stack.callback(host.stop)
        yield host
