"""Serves /metrics, /healthz and /readyz on a thread of its own, so that they answer when the loop does not."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from socket import socket

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from common.http_address import listen_on
from infer_node.monitoring.health import Health
from infer_node.monitoring.metrics import NodeCollector

_MAX_CLIENTS = 16  # so that idle connections cannot use up the fds that decoders need


def start_http(address: str, health: Health) -> None:
    """The server lasts as long as the process."""
    registry = CollectorRegistry()
    registry.register(NodeCollector(health))
    ProcessCollector(registry=registry)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def check(why_not: Callable[[], str | None], _: web.Request) -> web.Response:
        trouble = why_not()
        return web.Response(status=503 if trouble else 200, text=f"{trouble or 'ok'}\n")

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/healthz", partial(check, health.why_unhealthy))
    app.router.add_get("/readyz", partial(check, health.why_unready))
    threading.Thread(target=asyncio.run, args=[_serve(app, listen_on(address))], name="http", daemon=True).start()


async def _serve(app: web.Application, sock: socket) -> None:
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    server = runner.server
    assert server

    def accept() -> asyncio.BaseProtocol:
        for oldest in server.connections[:-_MAX_CLIENTS]:
            oldest.force_close()
        return server()

    await (await asyncio.get_running_loop().create_server(accept, sock=sock, backlog=_MAX_CLIENTS)).serve_forever()
