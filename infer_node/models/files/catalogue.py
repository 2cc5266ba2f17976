"""Where a model's file is: at a path, in a folder, or in the cache after a download."""

import difflib
import os
import tomllib
from pathlib import Path

import msgspec

from common.errors import UsageError
from common.sanitize import redact
from infer_node.models.files.download import RemoteFile, download, is_there
from infer_node.settings import ModelSettings

_MODEL_FILES = ("*.xml", "*.onnx", "model.safetensors")


class Entry(msgspec.Struct, frozen=True):
    """A detector has `labels`. A secondary model has a `kind`, and in `heads` the labels of each output."""

    about: str
    licence: str
    url: str
    files: tuple[RemoteFile, ...]
    labels: tuple[str, ...] = ()
    kind: str | None = None
    heads: dict[str, tuple[str, ...]] = {}
    download_tested: bool = False


ENTRIES = msgspec.convert(tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")), dict[str, Entry])


def locate(settings: ModelSettings) -> Path:
    """A path that exists is preferred to a catalogue name. A catalogue model is downloaded if need be."""
    name, path = settings.model, Path(settings.model)
    if name and os.path.isdir(path):
        return _only_model_in(path)
    if name and os.path.exists(path):
        return path
    if name not in ENTRIES:
        nearest = difflib.get_close_matches(path.stem, ENTRIES, n=1)
        advice = f"did you mean the name {nearest[0]}?" if nearest else f"it has {', '.join(ENTRIES)}"
        raise UsageError(f"the model {redact(name)} is no file, and is not in the catalogue: {advice}")
    entry, folder = ENTRIES[name], settings.cache / "models" / name
    url = f"{settings.model_mirror.rstrip('/')}/{name}" if settings.model_mirror else entry.url
    for file in entry.files:
        download(file, url, folder)
    return folder / entry.files[0].name


def entry_of(path: Path, graph_name: str) -> Entry | None:
    """An IR is known by name, and an ONNX by size: a fine-tuned one often keeps its name."""
    for name, entry in ENTRIES.items():
        if name in (path.stem, graph_name) if path.suffix == ".xml" else is_there(entry.files[0], path):
            return entry
    return None


def _only_model_in(folder: Path) -> Path:
    for depth in ("", "*/"):  # Open Model Zoo keeps a folder for each precision
        found = [path for pattern in _MODEL_FILES for path in sorted(folder.glob(depth + pattern))]
        found = [path for path in found if not path.name.startswith(".")]
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f"{folder} holds several models, so name one: {', '.join(map(str, found[:8]))}")
    raise UsageError(f"{folder} holds no .xml or .onnx model")
