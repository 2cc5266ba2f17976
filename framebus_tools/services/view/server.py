"""Puts the view together, and serves its pages."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import msgspec
from aiohttp import web

from common.errors import FramebusError, UsageError
from common.http_address import listen_on
from framebus_tools.services.listening import subscribed
from framebus_tools.services.view import access
from framebus_tools.services.view.history.routes import HistoryRoutes
from framebus_tools.services.view.live import LiveRoutes
from framebus_tools.services.view.overview import EVENTS_KEPT, Overview
from framebus_tools.services.view.pictures import Pictures
from framebus_tools.services.view.snippet import Draft, snippet_for
from framebus_tools.settings import ListenSettings, ViewSettings
from framebus_tools.site.sharding import Shard
from framebus_tools.site.watching import RuleWatcher

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page")
_MAX_REQUEST_BYTES = 4 << 20  # the most shapes that a camera may have
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Accel-Buffering": "no",
    "X-Content-Type-Options": "nosniff",
}


def serve(listen: ListenSettings, settings: ViewSettings, is_child: bool = False, follows_edits: bool = True) -> None:
    """A child of `run` starts even if `site.yaml` has a fault, since it may be restarted after a rejected edit."""
    logging.getLogger("framebus").disabled = True  # the page says who is silent
    site = RuleWatcher(settings.config, {}, must_be_sound=not is_child)
    site_options, shard, channels = site.rules.options, Shard.parse(settings.shard), listen.channels
    state = settings.state or listen.cluster or site_options.get("state")
    history = HistoryRoutes(state, settings.snapshots or site_options.get("snapshots"), channels, listen)
    with listen_on(settings.http) as sock, subscribed(listen, ("det", "status", "event", "count")) as subscriber:
        events = history.latest(EVENTS_KEPT)
        overview = Overview(lambda camera: camera in channels if channels else shard.has(camera), events)
        live = LiveRoutes(overview, pictures := Pictures(listen), site, follows_edits)
        app = _application(sock, settings.token)
        app.add_routes([*live.routes(), *history.routes()])
        app.router.add_post("/snippet/{camera}", partial(_send_snippet, settings.config))
        asyncio.run(_run(app, sock, partial(live.follow, subscriber), pictures.follow))


def _application(sock: socket.socket, token: str | None) -> web.Application:
    """An application with the access check and the pages' files. Logs the address to open."""
    host, port = sock.getsockname()[:2]
    generated = None if token or ip_address(host).is_loopback else secrets.token_urlsafe(16)
    shown = "127.0.0.1" if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    log.info("open http://%s:%d/%s", shown, port, f"?token={generated}" if generated else "?token=…" * bool(token))
    guard = access.only_with(needed, f"framebus-{port}") if (needed := token or generated) else access.only_as_localhost
    app = web.Application(middlewares=[guard], client_max_size=_MAX_REQUEST_BYTES)
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/", partial(_send_file, "index.html"))
    app.router.add_get("/history", partial(_send_file, "history.html"))
    for name in (str(path.relative_to(_PAGE)) for path in _PAGE.rglob("*") if path.suffix in (".js", ".css")):
        app.router.add_get(f"/{name}", partial(_send_file, name))
    return app


async def _run(app: web.Application, sock: socket.socket, *listeners: Callable[[], None]) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.SockSite(runner, sock).start()
    try:
        await asyncio.gather(*map(asyncio.to_thread, listeners))
    except FramebusError as error:  # the other thread would keep the process alive
        log.error("%s", error)
        os._exit(error.exit_status)
    except Exception:
        log.exception("the view has failed")
        os._exit(1)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


async def _send_file(name: str, request: web.Request) -> web.StreamResponse:
    return web.FileResponse(_PAGE / name)


async def _send_snippet(config: str | None, request: web.Request) -> web.Response:
    try:
        draft = msgspec.json.decode(await request.read(), type=Draft)
        snippet = await asyncio.to_thread(snippet_for, draft, request.match_info["camera"], config)
    except (msgspec.DecodeError, UsageError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    return web.json_response(snippet._asdict())
