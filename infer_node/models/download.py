"""Checked downloads. A file gets its name in the cache only once it is whole and its checksum is right."""

import fcntl
import hashlib
import logging
import os
from pathlib import Path

from msgspec import Struct

from common.errors import FramebusError
from common.log import logs_json

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 18


class RemoteFile(Struct, frozen=True):
    """`checksum` is a SHA-256 or a SHA-384, whichever is published."""

    name: str
    size: int
    checksum: str


def download(file: RemoteFile, base_url: str, folder: Path) -> None:
    """Make sure that `folder` holds the file. Several processes may ask at once."""
    target, url = folder / file.name, f"{base_url}/{file.name}"
    if is_there(file, target):
        return
    partial = folder / f".{file.name}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("a")
    except OSError as error:
        raise FramebusError(f"cannot write to {folder}: {error.strerror}. Set --cache-dir") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not is_there(file, target):
                _fetch(file, url, partial)
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def is_there(file: RemoteFile, path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size == file.size


def _fetch(file: RemoteFile, url: str, path: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    logging.info("downloading %s", file.name)
    digest, received = hashlib.new(f"sha{4 * len(file.checksum)}"), 0
    columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn()
    try:
        with (
            urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            path.open("wb") as out,
            Progress(*columns, console=Console(stderr=True), redirect_stdout=False, disable=logs_json()) as progress,
        ):
            task = progress.add_task(file.name, total=file.size)
            while received <= file.size and (chunk := response.read(_CHUNK_BYTES)):
                digest.update(chunk)
                received += out.write(chunk)
                progress.update(task, completed=received)
            out.flush()
            os.fsync(out.fileno())
    except (OSError, HTTPException, ValueError) as error:
        raise FramebusError(
            f"cannot download {url}: {getattr(error, 'reason', error)}. "
            "Try again, set --model-mirror, or fetch the files yourself and pass their folder to -m"
        ) from None
    if digest.hexdigest() != file.checksum:
        raise FramebusError(f"{url} has the wrong checksum ({received} of {file.size} bytes came), so it was not kept")
