"""An output folder's record of what was analysed, and how. It survives a kill at any moment."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from common.errors import UsageError

VERSION = 1

Settings = dict[str, str | bool | int | float | None]


class Model(Struct):
    """`companions` has the SHA-256 of each file that is read along with it, such as its labels."""

    name: str
    sha256: str
    companions: dict[str, str] | UnsetType = UNSET


class OwnModel(Struct):
    """A camera's model and its options, where they are not the manifest's."""

    model: Model
    settings: dict[str, str | float | None]


class Entry(Struct, kw_only=True):
    """One input. The first release wrote none of the keys after `own_model`.

    Attributes:
        size: With `modified_ns` and `listing`, it tells whether the input has changed.
        own_settings: A camera's other options, where they are not the manifest's.
        name: The input as it was given, which is how its results spell it.
        listing: A hash of the names, sizes and times of a folder's images.
        recorded: That of the first result which has one.
        source: Tells the input by its content, under any name.
    """

    output: str
    input: str
    channel: str
    size: int
    modified_ns: int
    state: Literal["pending", "done", "failed"] = "pending"
    frames: int = 0
    damage: int = 0
    error: str = ""
    own_model: OwnModel | UnsetType = UNSET
    own_settings: Settings | UnsetType = UNSET
    name: str | UnsetType = UNSET
    listing: str | UnsetType = UNSET
    recorded: float | UnsetType = UNSET
    source: str | UnsetType = UNSET


class Manifest(Struct, kw_only=True):
    version: int = VERSION
    model: Model
    settings: Settings
    inputs: list[Entry] = []


class ManifestFile:
    """Rewriting it for each input would grow with the square, so changes go to a journal until it is saved."""

    def __init__(self, folder: Path) -> None:
        self._path, self._journal = folder / "manifest.json", folder / ".journal"

    def load(self) -> Manifest | None:
        if not self._path.exists():
            return None
        try:
            manifest = msgspec.json.decode(self._path.read_bytes(), type=Manifest)
            lines = self._journal.read_bytes().split(b"\n")[:-1] if self._journal.exists() else []  # the rest is torn
            changes = [msgspec.json.decode(line, type=Entry) for line in lines]
        except msgspec.DecodeError as error:
            raise UsageError(
                f"{self._path} is not a manifest of framebus ({error}): choose another --output-dir"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot read {self._path}: {error.strerror}") from None
        if manifest.version > VERSION:
            raise UsageError(f"{self._path} is from a later release of framebus")
        manifest.inputs = list({entry.output: entry for entry in (*manifest.inputs, *changes)}.values())
        return manifest

    def record(self, entry: Entry) -> None:
        write_through(self._journal, "ab", msgspec.json.encode(entry) + b"\n")

    def save(self, manifest: Manifest) -> None:
        draft = self._path.with_name(".manifest.partial")
        write_through(draft, "wb", msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        draft.replace(self._path)
        self._journal.unlink(missing_ok=True)


def write_through(path: Path, mode: str, data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def entries_in(folder: Path) -> list[Entry]:
    with suppress(UsageError):  # the folder may have another program's
        if manifest := ManifestFile(folder).load():
            return manifest.inputs
    return []


def sources_in(folder: Path) -> dict[str, str]:
    """The source of each result file of an output folder, by the file's name, where the manifest has one."""
    return {entry.output: entry.source for entry in entries_in(folder) if entry.source}
