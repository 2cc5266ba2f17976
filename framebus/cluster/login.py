"""Turns a `NatsLogin` into nats-py's options. No error quotes a file's content."""

import re
import ssl
from pathlib import Path
from typing import Any

from nats.aio.client import RawCredentials

from framebus.cluster.address import File, NatsLogin

_JWT = re.compile(rb"BEGIN NATS USER JWT-*\s+([\w.=-]+\.[\w=-]+)\s")
_SEED = re.compile(rb"BEGIN USER NKEY SEED-*\s+(SU[A-P][A-Z2-7]{55})(?!\w)")


def options_for(login: NatsLogin) -> dict[str, Any]:
    """All but the credentials. Raises ValueError for a bad file."""
    options: dict[str, Any] = {"user": login.user, "password": login.password, "token": login.token}
    try:
        if login.ca or login.cert:
            what = "CA file"
            options["tls"] = ssl.create_default_context(cafile=login.ca)
        if login.cert:
            what = "certificate or its key"
            options["tls"].load_cert_chain(login.cert, login.key, password="")
    except OSError as error:
        reason = "it must be PEM, with no password" if isinstance(error, ssl.SSLError) else error.strerror
        raise ValueError(f"cannot read the NATS {what}: {reason}") from None
    return options


def read_credentials(file: File | None) -> RawCredentials | None:
    """Raises ValueError for a bad file. Given one, nats-py never returns if it has no JWT, and fails on CRLF."""
    if not file:
        return None
    try:
        text = Path(file).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read the NATS credentials file: {error.strerror}") from None
    if not ((jwt := _JWT.search(text)) and (seed := _SEED.search(text))):
        raise ValueError(f"the NATS credentials file has no valid user's {'seed' if jwt else 'JWT'}")
    return RawCredentials(f"BEGIN NATS USER JWT\n{jwt[1].decode()}\nBEGIN USER NKEY SEED\n{seed[1].decode()}\n")
