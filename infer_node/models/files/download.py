"""Checked downloads. A file gets its name in the cache only once it is whole and its checksum is right."""

import fcntl
import logging
import os
from functools import partial
from pathlib import Path

from msgspec import Struct

from common.errors import FramebusError
from common.log import logs_json
from common.sanitize import redact

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 18


class RemoteFile(Struct, frozen=True):
    """`checksum` is a SHA-256 or a SHA-384, whichever is published."""

    name: str
    size: int
    checksum: str


def download(file: RemoteFile, base_url: str, folder: Path) -> None:
    """Make sure that `folder` holds the file. Several processes may ask at once."""
    if is_there(file, folder / file.name):
        return
    import pooch

    url, checksum = f"{base_url}/{file.name}", f"sha{4 * len(file.checksum)}:{file.checksum}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for leftover in folder.glob("tmp*"):  # pooch's, from a process that was killed
                leftover.unlink()
            pooch.get_logger().disabled = True
            pooch.retrieve(url, checksum, file.name, folder, downloader=partial(_fetch, file))
    except OSError as error:
        raise FramebusError(f"cannot write to {folder}: {error.strerror}. Set --cache-dir") from None
    except ValueError:
        raise FramebusError(f"{redact(url)} has the wrong checksum, so it was not kept") from None


def is_there(file: RemoteFile, path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size == file.size


def _fetch(file: RemoteFile, url: str, path: str, _: object) -> None:
    """Unlike pooch's own downloader, this reads file:// mirrors and trusts the system's certificate authorities."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import urlopen

    from rich.console import Console
    from rich.progress import wrap_file

    logging.info("downloading %s", file.name)
    try:
        with (
            urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            wrap_file(
                response, file.size, description=file.name, console=Console(stderr=True), disable=logs_json()
            ) as source,
            open(path, "wb") as out,
        ):
            while out.tell() <= file.size and (chunk := source.read(_CHUNK_BYTES)):
                out.write(chunk)
            if out.tell() < file.size:
                raise OSError(f"only {out.tell()} of {file.size} bytes came")
            out.flush()
            os.fchmod(out.fileno(), 0o644)
            os.fsync(out.fileno())
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise FramebusError(
            f"cannot download {redact(url)}: {redact(str(getattr(error, 'reason', error)))}. "
            "Try again, set --model-mirror, or fetch the files yourself and pass their folder to -m"
        ) from None
