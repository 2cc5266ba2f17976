"""Network addresses. Any part after the host may be a secret, so only scheme, host and port are ever shown."""

import re
import string
from urllib.parse import quote, unquote, urlsplit

from common.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "udp", "rtp", "tcp")
ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?P<authority>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_HOST = re.compile(r"(\[[0-9A-Za-z:.%]+\]|[\w.-]*)(:\d{1,5})?")


def resolve(address: re.Match[str], user: str | None, password: str | None) -> tuple[str, tuple[str, ...]]:
    """Return a name that is safe to show, and the forms of the address to try."""
    scheme, rest = address["scheme"].lower(), address["rest"]
    login, _, host = address["authority"].rpartition("@")
    if scheme not in SCHEMES:
        raise UsageError(f"{scheme}:// is not a kind of address that framebus reads: use {', '.join(SCHEMES)}")
    cut_short = "@" in rest and (":" in host or login) and scheme != "srt"  # a password has / ? or #
    if "@" in login or cut_short or not _HOST.fullmatch(host) or not address[0].isprintable():
        raise UsageError(
            f"a {scheme}:// address is ambiguous. Give the login separately, with --user and --password, "
            "or write any @ / ? # in it as %40 %2F %3F %23"
        )
    logins = [login]
    if password is not None and ":" not in login and scheme.startswith(("rtsp", "http", "rtmp")):
        # A password such as a%40b may be literal, or a@b already encoded, so both forms are tried.
        forms = dict.fromkeys([password, unquote(password, errors="surrogateescape")])
        logins = [f"{login or _encode(user or '')}:{_encode(form)}" for form in forms]
    return f"{scheme}://{host}", tuple(f"{scheme}://{f'{login}@' if login else ''}{host}{rest}" for login in logins)


def _encode(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def without_login(location: str) -> str:
    """The address as a request names it, in ASCII."""
    url = urlsplit(location)
    bare = url._replace(netloc=url.netloc.rpartition("@")[2].encode("idna").decode())
    return quote(bare.geturl(), safe=string.punctuation, errors="surrogateescape")


def is_mistyped(text: str) -> bool:
    """Whether text that is no address, and no file either, was probably meant as an address."""
    return "?" in text or (":" in text and "@" in text)
