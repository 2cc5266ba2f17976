"""Answers a server's login challenges, over HTTP or RTSP: Basic (RFC 7617) and Digest (RFC 7616).

PyAV 18's FFmpeg knows only MD5, and requests' Digest takes only one challenge and only HTTP.
Text is Latin-1 here, as in headers, so that it stands for the very bytes.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from decoder_node.errors import SourceError, WrongPassword

_HASHES = {"SHA512256": "sha512_256", "SHA256": "sha256", "MD5": "md5"}  # the strongest first
_FIELD = re.compile(
    r"""(?P<key>[\w-]+) \s*=\s* (?: "(?P<quoted>(?:[^"\\]|\\.)*)" | (?P<bare>[^,\s]*) )
    | (?:^|,) \s* (?!auth\b) (?P<scheme>[\w-]+) (?=\s+[^\s=]|\s*,|\s*$)""",
    re.VERBOSE,
)


class Challenge(NamedTuple):
    scheme: str
    fields: dict[str, str]

    @property
    def algorithm(self) -> str:
        return self.fields.get("algorithm") or "MD5"

    @property
    def hash_name(self) -> str | None:
        """hashlib's name for it. None unless this is a Digest that we can answer."""
        known = _HASHES.get(self.algorithm.upper().removesuffix("-SESS").replace("-", ""))
        return known if self.scheme.lower() == "digest" else None

    def __str__(self) -> str:
        return f"Digest with {self.algorithm[:40]}" if self.scheme.lower() == "digest" else self.scheme[:40]


def parse_challenges(headers: Iterable[str]) -> list[Challenge]:
    """Each `WWW-Authenticate` header may hold several."""
    challenges: list[Challenge] = []
    for match in (match for header in headers for match in _FIELD.finditer(header)):
        if match["scheme"]:
            challenges.append(Challenge(match["scheme"], {}))
        elif challenges:
            challenges[-1].fields[match["key"].lower()] = match["bare"] or re.sub(
                r"\\(.)", r"\1", match["quoted"] or ""
            )
    return challenges


class Login:
    """The login in `location`, if it has one. `name` is the source's, for errors."""

    def __init__(self, location: str, name: str) -> None:
        url = urlsplit(location)
        self._name, self._given = name, url.username is not None
        self._user, self._password = (
            unquote_to_bytes(os.fsencode(part or "")).decode("latin-1") for part in (url.username, url.password)
        )
        self._challenge: Challenge | None = None
        self._count = 0
        self._tried: set[str] = set()

    def authorization(self, method: str, target: str) -> str | None:
        """The header's value for the next request, once the server has asked for one."""
        if self._challenge is None:
            return None
        if self._challenge.hash_name:
            return self._digest(self._challenge, method, target)
        return "Basic " + base64.b64encode(f"{self._user}:{self._password}".encode("latin-1")).decode()

    def refused(self, headers: Iterable[str]) -> None:
        """Takes a 401's challenges, and raises unless another try is worth while.

        Each Digest is tried, since a camera may offer one that the account has no hash for. Basic shows the password,
        so it is used only where there is no such Digest.
        """
        offered = parse_challenges(headers)
        usable = [offer for name in _HASHES.values() for offer in offered if offer.hash_name == name]
        usable = usable or [offer for offer in offered if offer.scheme.lower() == "basic"]
        if offered and not usable:
            raise SourceError(
                f"{self._name}: it asks for a login by {' or '.join(map(str, offered))}, which framebus cannot do: "
                "let it accept Digest (MD5 or SHA-256) or Basic"
            )
        untried = [offer for offer in usable if str(offer) not in self._tried]
        if not (self._given and untried):
            self._tried.clear()
            raise WrongPassword(self._name)
        in_use = [offer for offer in untried if str(offer) == str(self._challenge)]  # only its nonce has expired
        self._challenge, self._count = (in_use or untried)[0], 0
        self._tried.add(str(self._challenge))

    def accepted(self) -> None:
        self._tried.clear()

    def _digest(self, challenge: Challenge, method: str, target: str) -> str:
        def digest(*parts: str) -> str:
            return hashlib.new(challenge.hash_name or "", ":".join(parts).encode("latin-1")).hexdigest()

        self._count += 1
        offer, cnonce, count = challenge.fields, os.urandom(8).hex(), f"{self._count:08x}"
        realm, nonce = offer.get("realm", ""), offer.get("nonce", "")
        qop = min(re.findall(r"auth(?:-int)?", offer.get("qop", "").lower()), default="")
        secret = digest(self._user, realm, self._password)
        if per_session := challenge.algorithm.lower().endswith("-sess"):
            secret = digest(secret, nonce, cnonce)
        request = digest(method, target, digest("")) if qop == "auth-int" else digest(method, target)
        response = digest(secret, nonce, count, cnonce, qop, request) if qop else digest(secret, nonce, request)
        quoted = {"username": self._user, "realm": realm, "nonce": nonce, "uri": target, "response": response}
        quoted |= {"opaque": offer["opaque"]} if "opaque" in offer else {}
        quoted |= {"cnonce": cnonce} if qop or per_session else {}
        bare = {"algorithm": offer["algorithm"]} if offer.get("algorithm") else {}
        bare |= {"qop": qop, "nc": count} if qop else {}
        fields = {key: _quote(value) for key, value in quoted.items()} | bare
        return "Digest " + ", ".join(f"{key}={value}" for key, value in fields.items())


def _quote(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
