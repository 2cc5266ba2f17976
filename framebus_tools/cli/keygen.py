"""`framebus keygen`."""

import os
from pathlib import Path

from zmq.auth.certs import create_certificates

from common.errors import UsageError


def generate(name: Path) -> None:
    public, secret = Path(f"{name}.key"), Path(f"{name}.key_secret")
    if existing := next(filter(os.path.lexists, (public, secret)), None):
        raise UsageError(f"{existing} exists, and a key is never overwritten")
    umask = os.umask(0o022)
    try:
        name.parent.mkdir(parents=True, exist_ok=True)
        os.umask(0o077)
        create_certificates(name.parent, name.name)
        public.chmod(0o644)
    except OSError as error:
        raise UsageError(f"cannot write {public}: {error.strerror}") from None
    finally:
        os.umask(umask)
    print(f"Share {public}. Keep {secret} to yourself.")
