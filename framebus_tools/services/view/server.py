"""Serves the page, and a stream of server-sent events to it."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from common.errors import FramebusError
from common.http_address import listen_on
from framebus_tools.services.listening import subscribed
from framebus_tools.services.view.history import History
from framebus_tools.services.view.page_state import PageState
from framebus_tools.settings import ListenSettings, ViewSettings
from framebus_tools.site.watching import RuleWatcher

log = logging.getLogger(__name__)

MAX_VIEWERS = 64
_PAGE = Path(__file__).with_name("page")
_POLL_SECONDS = 0.03
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def serve(listen: ListenSettings, settings: ViewSettings) -> None:
    logging.getLogger("framebus").disabled = True  # the page says who is silent
    state = PageState(listen, RuleWatcher(settings.config, {}))
    with listen_on(settings.http) as sock, subscribed(listen, ("det", "status", "event", "count")) as subscriber:
        host, port = sock.getsockname()[:2]
        made_up = None if settings.token or ip_address(host).is_loopback else secrets.token_urlsafe(16)
        shown = "127.0.0.1" if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
        log.info(
            "open http://%s:%d/%s", shown, port, f"?token={made_up}" if made_up else "?token=…" * bool(settings.token)
        )
        app = _application(state, settings.token or made_up, f"framebus-{port}")
        app.add_routes(History(settings.state, settings.snapshots, listen.channels).routes())
        asyncio.run(_run(app, sock, partial(state.follow_states, subscriber), state.follow_pictures))


async def _run(app: web.Application, sock: socket.socket, *listeners: Callable[[], None]) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.SockSite(runner, sock).start()
    try:
        await asyncio.gather(*map(asyncio.to_thread, listeners))
    except FramebusError as error:  # the other thread would keep the process alive
        log.error("%s", error)
        os._exit(error.exit_status)


def _application(state: PageState, token: str | None, cookie: str) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token is None:
            if not _is_loopback(request.url.host or ""):  # a page elsewhere may point its own name at us
                raise web.HTTPForbidden(text="Open this page as localhost, or start the view with --token.")
        elif _matches(request.query.get("token", ""), token):
            welcome = web.HTTPSeeOther(".")  # so that the token does not stay in the address bar
            welcome.set_cookie(cookie, quote(token, safe=""), httponly=True, samesite="Lax", max_age=365 * 86400)
            raise welcome
        elif not _matches(unquote(request.cookies.get(cookie, "")), token):
            raise web.HTTPUnauthorized(text="Add ?token=… to the address. Unless you set it, it is in the log.")
        return await handler(request)

    async def file(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(
            _PAGE / request.match_info.get("name", f"{request.path[1:] or 'index'}.html"), headers=_HEADERS
        )

    app = web.Application(middlewares=[guard])
    app.router.add_get("/", file)
    app.router.add_get("/history", file)
    app.router.add_get(r"/{name:[a-z]+\.(?:js|css)}", file)
    app.router.add_get("/stream", partial(_stream, state, asyncio.Semaphore(MAX_VIEWERS)))
    return app


async def _stream(state: PageState, seats: asyncio.Semaphore, request: web.Request) -> web.StreamResponse:
    """Each browser gets the newest of everything, as fast as it reads. So a slow one skips, and holds no one up."""
    if seats.locked():
        raise web.HTTPServiceUnavailable(text=f"The limit is {MAX_VIEWERS} viewers.")
    response, sent = web.StreamResponse(headers={**_HEADERS, "Content-Type": "text/event-stream"}), dict[str, bytes]()
    async with seats:
        with state.viewer(), suppress(ConnectionError):
            await response.prepare(request)
            while True:
                for channel, data in {"": state.overview, **state.pictures}.items():
                    if data and sent.get(channel) is not data:
                        sent[channel] = data
                        await response.write(
                            b"event: %b\ndata: %b\n\n" % (b"picture" if channel else b"overview", data)
                        )
                await asyncio.sleep(_POLL_SECONDS)
    return response


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _matches(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))
