"""The cache of compiled models: a folder for each model, and a checksum for each file.

OpenVINO loads a damaged file without complaint, and then computes other boxes.
"""

import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import openvino as ov

from common.file_version import file_version
from infer_node.models.files import catalogue
from infer_node.settings import ModelSettings

log = logging.getLogger(__name__)

_CHECKSUM = ".crc32"


@contextmanager
def model_cache(core: ov.Core, cache: Path, model: ModelSettings) -> Iterator[Path | None]:
    """Within the block, `core` caches what it compiles in the folder that is yielded. None if it cannot be written."""
    path = catalogue.locate(model)
    folder = cache / "compiled" / _checksum([path, path.with_suffix(".bin")])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        log.warning("cannot write to %s, so the model is compiled at every start: set --cache-dir", folder.parent)
        yield None
        return
    intact = {file: file_version(file) for file in _entries(folder) if _keep_if_intact(file)}
    core.set_property({"CACHE_DIR": str(folder)})
    try:
        yield folder
    finally:
        core.set_property({"CACHE_DIR": ""})
        for file in _entries(folder):
            if file_version(file) != intact.get(file):
                with suppress(OSError):  # a full disk: the next start compiles it again
                    _checksum_file(file).write_text(_checksum([file]))
        with suppress(OSError):
            folder.rmdir()  # if nothing could be compiled


def _entries(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*") if file.suffix != _CHECKSUM]


def _keep_if_intact(file: Path) -> bool:
    with suppress(OSError):  # a file with no checksum was never finished
        if _checksum_file(file).read_bytes() == _checksum([file]).encode():
            return True
        log.warning("%s is damaged, so the model is compiled again", file)
    for each in (file, _checksum_file(file)):
        with suppress(OSError):
            each.unlink()
    return False


def _checksum_file(file: Path) -> Path:
    return file.with_name(file.name + _CHECKSUM)


def _checksum(files: Iterable[Path]) -> str:
    """The CRC-32 of the files. What cannot be read is skipped."""
    crc = 0
    for file in files:
        with suppress(OSError), file.open("rb") as stream:
            while block := stream.read(1 << 20):
                crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
