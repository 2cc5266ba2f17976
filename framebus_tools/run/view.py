"""`run --view`: keeps `framebus view` going beside the run. It is one more subscriber, so nothing waits for it."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from ipaddress import ip_address
from typing import Any

from common.errors import FramebusError
from common.http_address import listen_on
from common.process.backoff import Backoff
from framebus_tools.run.processes.child import Child, spawn
from framebus_tools.run.supervisor import folder_for_sockets
from framebus_tools.settings import ListenSettings, ViewSettings
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_TIMEOUT_SECONDS = 10.0
_SETTLED_SECONDS = 10.0  # a view that has lived this long is replaced as promptly as the first
_LONGEST_PAUSE_SECONDS = 30.0
_LAST_SECONDS = 1.0  # for the last statuses and counts to reach an open page
_TEMPORARY_DAYS = 7.0


def with_fixed_address(settings: ViewSettings, metrics: str | None) -> ViewSettings:
    """Raises if the port is taken. A free port or a token is chosen here, so that a restarted view keeps it."""
    with ExitStack() as stack:
        host, port = stack.enter_context(listen_on(settings.http)).getsockname()[:2]
        if metrics:
            stack.enter_context(listen_on(metrics))
    if not (settings.token or ip_address(host).is_loopback):
        settings = replace(settings, token=secrets.token_urlsafe(16))
        log.info("the page's token is %s", settings.token)
    return replace(settings, http=f"{host}:{port}")


@contextmanager
def viewing(
    settings: ViewSettings,
    node: NodeSettings,
    tracks: bool,
    keep_days: float | None = None,
    follows_edits: bool = True,
    cluster: ListenSettings | None = None,
) -> Iterator[tuple[NodeSettings, Mapping[str, Any]]]:
    """Gives the settings of a node that feeds the view, and options for the tracker, if the run `tracks`.

    With no `--state`, those keep a history for as long as the run lasts. In a `cluster`, the view listens to that.
    """
    with folder_for_sockets() as folder:
        endpoint, history = f"ipc://{folder}/view", dict[str, Any]()
        if tracks and not settings.state:
            settings = replace(settings, state=f"{folder}/state")
            history = {"state": settings.state, "keep_days": keep_days or _TEMPORARY_DAYS}
        arguments, stop = (cluster or ListenSettings(from_=(endpoint,)), settings, follows_edits), threading.Event()
        keeper = threading.Thread(target=_keep_going, args=[arguments, stop], name="view", daemon=True)
        keeper.start()
        try:
            yield replace(node, previews=True, private_endpoint=None if cluster else endpoint), history
            time.sleep(_LAST_SECONDS)
        finally:
            stop.set()
            keeper.join()


def _keep_going(arguments: tuple[object, ...], stop: threading.Event) -> None:
    """On a thread, since the run's own may be waiting for the reader of its results."""
    backoff = Backoff(cap=_LONGEST_PAUSE_SECONDS)
    while True:
        started = time.monotonic()
        if ending := _run_once(arguments, stop):
            log.warning("the view %s; restarting it", ending)
        if time.monotonic() > started + _SETTLED_SECONDS:
            backoff.reset()
        if stop.wait(backoff.next_pause()):
            return


def _run_once(arguments: tuple[object, ...], stop: threading.Event) -> str | None:
    """How it ended, unless it was stopped."""
    try:
        child = Child(partial(spawn, ["framebus_tools.services.view"], ()), arguments, _TIMEOUT_SECONDS)
    except FramebusError as error:
        return f"did not start ({error})"
    while not stop.wait(_ROUND_SECONDS):
        if ending := child.ending():
            return ending
    child.reap(0)
    return None
