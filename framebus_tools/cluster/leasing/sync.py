"""Keeps a `Member` and the bucket in step, over one connection."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from nats.aio.client import Client
from nats.errors import TimeoutError as NatsTimeout
from nats.js.kv import KeyValue

from framebus_tools.cluster.jetstream import BUCKET, compare_and_set, jetstream, keep_trying, open_bucket, watching
from framebus_tools.cluster.leasing import roster
from framebus_tools.cluster.leasing.member import BEAT_SECONDS, ECHO_SECONDS, Member, Situation
from framebus_tools.cluster.leasing.roster import host_key
from framebus_tools.cluster.records import Beat

_STEP_SECONDS = 0.1
_WRITES_AT_ONCE = 64


class BucketSync:
    """`situation` gives the host's own, and `stepped` is called when the member may have changed.

    Attributes:
        offset: The seconds by which our clock is at least ahead of NATS's, or behind it if negative.
    """

    def __init__(self, member: Member, situation: Callable[[], Situation], stepped: Callable[[], None]) -> None:
        self._member, self._situation, self._stepped = member, situation, stepped
        self._key, self._sent_at, self._has_news = host_key(member.host), dict[int, float](), False
        self.offset = 0.0
        self.said: Beat | None = None

    async def run(self, client: Client) -> None:
        await asyncio.gather(
            keep_trying(client, "write to the cluster", lambda succeeded: self._beat(client, succeeded)),
            keep_trying(client, "follow the cluster", lambda succeeded: self._follow(client, succeeded)),
        )

    async def _beat(self, client: Client, succeeded: Callable[[], None]) -> None:
        """At once if our state changes."""
        bucket, due = await open_bucket(jetstream(client)), 0.0
        while client.is_connected:
            beat = self._situation().beat
            if (
                time.monotonic() >= due
                or not self.said
                or (beat.state, beat.limit) != (self.said.state, self.said.limit)
            ):
                due, sent_at = time.monotonic() + BEAT_SECONDS, time.time()
                revision = await asyncio.wait_for(bucket.put(self._key, msgspec.json.encode(beat)), BEAT_SECONDS)
                self._sent_at, self.said = {revision: sent_at}, beat
                succeeded()
            await asyncio.sleep(min(_STEP_SECONDS, max(0.0, due - time.monotonic())))

    async def _follow(self, client: Client, succeeded: Callable[[], None]) -> None:
        if not self.said:
            return
        bucket = await jetstream(client).key_value(BUCKET)
        async with watching(bucket, roster.KEYS, 2 * ECHO_SECONDS) as watcher:
            self._member.begin_reading()
            acting, is_current = asyncio.create_task(self._act(client, bucket)), False
            try:
                while client.is_connected and not acting.done():
                    if entry := await watcher.updates(ECHO_SECONDS):  # we beat, so a silent watch is dead
                        self._note(entry, is_current)
                    else:
                        is_current = True
                        succeeded()
                await acting
            finally:
                acting.cancel()

    def _note(self, entry: KeyValue.Entry, is_current: bool) -> None:
        value, now = roster.decode(entry.key, entry.value), time.monotonic()
        self._member.roster.note(entry.key, value, entry.revision or 0, now)
        self._has_news |= not isinstance(value, Beat) or value.state != "ready" or entry.key == self._key
        if is_current and entry.key == self._key and isinstance(value, Beat) and value.is_alive:
            self._member.note_echo(now)
            stored_at = entry.created.timestamp()  # type: ignore[union-attr]
            sent_at = self._sent_at.get(entry.revision or 0, time.time() - BEAT_SECONDS / 10)
            self.offset = sent_at - stored_at if sent_at > stored_at else min(0.0, time.time() - stored_at)

    async def _act(self, client: Client, bucket: KeyValue) -> None:
        while client.is_connected:
            await asyncio.sleep(_STEP_SECONDS)
            is_opening = any(lease.since is None and not lease.has_failed for lease in self._member.held.values())
            if not (self._has_news or is_opening):
                continue
            self._has_news = False
            writes = self._member.step(self._situation(), time.monotonic(), time.time())
            self._stepped()
            with suppress(NatsTimeout):  # the next step has them again
                for start in range(0, len(writes), _WRITES_AT_ONCE):
                    some = writes[start : start + _WRITES_AT_ONCE]
                    await asyncio.gather(*(compare_and_set(bucket, *write) for write in some))
                for host in self._member.gone_hosts():
                    self._member.roster.forget(host)
                    await jetstream(client).purge_stream(f"KV_{BUCKET}", subject=f"$KV.{BUCKET}.{host_key(host)}")
