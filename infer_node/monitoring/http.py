"""Serves /metrics, /healthz and /readyz on a thread of its own, so that they answer when the loop does not."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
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
    checks = {"healthz": health.why_unhealthy, "readyz": health.why_unready}

    async def answer(request: web.BaseRequest) -> web.Response:
        path = request.path.lstrip("/")
        if path == "metrics":
            return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
        if path not in checks:
            return web.Response(status=404, text="try /metrics, /healthz or /readyz\n")
        trouble = checks[path]()
        return web.Response(status=503 if trouble else 200, text=f"{trouble or 'ok'}\n")

    threading.Thread(target=asyncio.run, args=[_serve(answer, listen_on(address))], name="http", daemon=True).start()


async def _serve(answer: Callable[[web.BaseRequest], Awaitable[web.Response]], sock: socket) -> None:
    logging.getLogger("aiohttp.server").disabled = True  # it logs a traceback for each malformed request
    server = web.Server(answer, access_log=None)

    def accept() -> asyncio.BaseProtocol:
        for oldest in server.connections[:-_MAX_CLIENTS]:
            oldest.force_close()
        return server()

    await (await asyncio.get_running_loop().create_server(accept, sock=sock, backlog=_MAX_CLIENTS)).serve_forever()
