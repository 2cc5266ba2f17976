"""Who may see the pages: anyone on this host, or whoever has the token."""

import secrets
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

_LOGIN_PAGE = Path(__file__).with_name("page") / "login.html"
_COOKIE_SECONDS = 365 * 86400


@web.middleware
async def only_as_localhost(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Guards against DNS rebinding: another site may point its own name at our address."""
    if not _is_loopback(request.url.host or ""):
        raise web.HTTPForbidden(text="Open this page as localhost, or start the view with --token.")
    return await handler(request)


def only_with(token: str, cookie: str) -> Middleware:
    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), token.encode(errors="replace"))

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        typed = request.rel_url.raw_query_string.partition("token=")[2]  # people paste it with its + and & as they are
        if is_token(typed) or is_token(unquote(typed)):
            query = request.rel_url.raw_query_string.partition("token=")[0].rstrip("&")
        elif is_token(request.query.get("token", "")):
            query = request.rel_url.without_query_params("token").raw_query_string
        elif is_token(unquote(request.cookies.get(cookie, ""))):
            return await handler(request)
        else:
            return web.FileResponse(_LOGIN_PAGE, status=401)
        # The token leaves the address bar. No path is named from the root, since a proxy may add a prefix.
        welcome = web.HTTPSeeOther(URL.build(path=f"./{request.rel_url.raw_name}", query_string=query, encoded=True))
        value, https = quote(token, safe=""), request.headers.get("X-Forwarded-Proto") == "https"
        welcome.set_cookie(cookie, value, path="", httponly=True, secure=https, samesite="Lax", max_age=_COOKIE_SECONDS)
        raise welcome

    return guard


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
