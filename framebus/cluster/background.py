"""Runs asyncio beside a program that has none."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_CLOSE_SECONDS = 2.0


class Background:
    """Runs a coroutine on a thread of its own, until it is closed. `outcome` gets any exception that ends it."""

    def __init__(self, work: Coroutine[Any, Any, object]) -> None:
        self.outcome: Future[None] = Future()
        self._cancel: Future[Callable[[], object]] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(work)], name="framebus-nats", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with suppress(RuntimeError):  # its loop has closed
            self._cancel.result()()
        self._thread.join(_CLOSE_SECONDS)

    async def _run(self, work: Coroutine[Any, Any, object]) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        self._cancel.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        try:
            with suppress(asyncio.CancelledError):
                await task
        except Exception as error:
            self.outcome.set_exception(error)
