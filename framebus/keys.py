"""CURVE keys, in ZeroMQ's certificate files."""

import os

import zmq
from zmq.utils import z85

KeyFile = str | os.PathLike[str]


def public_key(path: KeyFile) -> bytes:
    return _load(path)[0]


def secret_key(path: KeyFile) -> bytes:
    public, secret = _load(path)
    if secret is None:
        raise ValueError(f"{path} holds no secret key: use the .key_secret file")
    if zmq.curve_public(secret) != public:
        raise ValueError(f"the two keys in {path} do not belong together")
    return secret


def _load(path: KeyFile) -> tuple[bytes, bytes | None]:
    from zmq.auth.certs import load_certificate  # imported late, because it imports asyncio

    try:
        keys = load_certificate(os.fspath(path))
        if all(len(z85.decode(key)) == 32 for key in keys if key is not None):
            return keys
    except OSError as error:
        raise ValueError(f"cannot read the key {path}: {error.strerror or 'no such file'}") from None
    except Exception:  # the parser may raise anything on another kind of file
        pass
    raise ValueError(f"{path} is no key file: make one with `framebus keygen`")
