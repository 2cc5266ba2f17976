"""The cluster's bucket and streams. A host makes those that are missing, and keeps any that an operator has made."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from nats.aio.client import Client
from nats.errors import NoRespondersError
from nats.js import JetStreamContext
from nats.js.api import StreamConfig
from nats.js.errors import (
    APIError,
    KeyWrongLastSequenceError,
    NoStreamResponseError,
    NotFoundError,
    ServiceUnavailableError,
)
from nats.js.kv import KeyValue

from framebus.cluster.address import subject
from framebus.cluster.connection import FAILURES, describe

log = logging.getLogger(__name__)

BUCKET, EVENTS, SPANS = "framebus", "FRAMEBUS_EVENTS", "FRAMEBUS_SPANS"
SPAN_PREFIX = "framebus-cluster.span."
_REQUEST_SECONDS, _RETRY_SECONDS = 2.0, 0.25
_DUPLICATE_SECONDS = 86_400.0  # an event whose acknowledgement was lost is sent again when NATS is back
_NOT_CLUSTERED = 10074

T = TypeVar("T")


def jetstream(client: Client) -> JetStreamContext:
    return client.jetstream(timeout=_REQUEST_SECONDS)


async def open_bucket(js: JetStreamContext) -> KeyValue:
    """Reads go to the leader, so that a lease is never read from a server that lags."""
    try:
        await js.key_value(BUCKET)
    except NotFoundError:
        await _replicated(lambda replicas: js.create_key_value(bucket=BUCKET, replicas=replicas))
    return KeyValue(BUCKET, f"KV_{BUCKET}", f"$KV.{BUCKET}.", js, direct=False)


async def compare_and_set(bucket: KeyValue, key: str, value: msgspec.Struct, revision: int) -> None:
    """It does nothing if another host has written the key since `revision`."""
    with suppress(KeyWrongLastSequenceError):
        await bucket.update(key, msgspec.json.encode(value), revision)


@asynccontextmanager
async def watching(bucket: KeyValue, keys: str, idle_seconds: float) -> AsyncIterator[KeyValue.KeyWatcher]:
    """Its updates are the present entries, then None, then each change. NATS drops it `idle_seconds` after we go."""
    watcher = await bucket.watch(keys, inactive_threshold=idle_seconds)
    try:
        yield watcher
    finally:
        with suppress(*FAILURES):
            await watcher.stop()


async def open_streams(js: JetStreamContext, keep_days: float | None) -> None:
    age = keep_days and max(1.0, round(keep_days * 86_400))
    window = min(age or _DUPLICATE_SECONDS, _DUPLICATE_SECONDS)
    await _open(js, StreamConfig(EVENTS, subjects=[subject("event", ">")], max_age=age, duplicate_window=window))
    await _open(js, StreamConfig(SPANS, subjects=[f"{SPAN_PREFIX}>"], max_age=age, max_msgs_per_subject=1))


async def keep_trying(
    client: Client, what: str, work: Callable[[Callable[[], None]], Coroutine[Any, Any, None]]
) -> None:
    """Starts `work` again after each failure, for as long as the connection lasts. It calls back when it succeeds."""
    has_failed = False

    def note_success() -> None:
        nonlocal has_failed
        if has_failed:
            log.info("can %s again", what)
        has_failed = False

    while client.is_connected:
        try:
            await work(note_success)
        except FAILURES as error:
            if client.is_connected and not has_failed:
                log.warning("cannot %s: %s; trying again", what, why(error))
            has_failed = True
        await asyncio.sleep(_RETRY_SECONDS)


def why(error: BaseException) -> str:
    if isinstance(error, NoRespondersError | NoStreamResponseError | ServiceUnavailableError):
        return "JetStream is not turned on (nats-server -js), or has no leader"
    return describe(error)


async def _open(js: JetStreamContext, config: StreamConfig) -> None:
    try:
        found = (await js.stream_info(str(config.name))).config
    except NotFoundError:
        await _replicated(lambda replicas: js.add_stream(replace(config, num_replicas=replicas)))
        return
    if config.max_age and config.max_age != found.max_age:
        log.warning("%s now keeps %g days, for the whole site", config.name, config.max_age / 86_400)
        window = min(found.duplicate_window, config.max_age)
        await js.update_stream(replace(found, max_age=config.max_age, duplicate_window=window))


async def _replicated(create: Callable[[int], Awaitable[T]]) -> T:
    try:
        return await create(3)
    except APIError as error:
        if error.err_code != _NOT_CLUSTERED:
            raise
    return await create(1)
