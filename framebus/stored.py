"""Reads the JSON Lines that `run`, `record`, `tail` and `track` write."""

import base64
import io
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from framebus.checks import checked_message, checked_time
from framebus.messages import KINDS, Frame, Message

log = logging.getLogger("framebus")

MAX_LINE_CHARACTERS = 16 << 20
RECORDING_NAME = re.compile(r"(\d{8})_\d{8}T\d{6}Z\.jsonl")
_WHOLE_OBJECT = re.compile(r'\{".*\}\s*\n')
_FIRST_LINE_BEGUN = re.compile(r'\0+|\{[a-z"]*|\{"(v|topic)":.*')
_NAMES_SHOWN = 5


class Entry(NamedTuple):
    """One line. `received` is the Unix time at which a recorder got the message."""

    message: Message
    received: float | None


class _ManifestInput(NamedTuple):
    path: str
    state: str
    frames: int


def read(*paths: str | os.PathLike[str]) -> Iterator[Frame]:
    """Yield the frames in these files and folders, as `run`, `record`, `tail` or `track` stored them.

    Raises:
        OSError: A path is missing or cannot be read.
        ValueError: A folder holds no results, or a line is not a message.
    """
    if not paths:
        raise ValueError("there is nothing to read: give a file or a folder")
    files = [file for path in paths for file in files_in(path)]
    return (message for file in files for message, _ in entries(file) if isinstance(message, Frame))


def files_in(path: str | os.PathLike[str]) -> list[Path]:
    """A file itself, or a folder's result files in order. A folder that has none raises ValueError."""
    os.stat(path)
    if not (path := Path(path)).is_dir():
        return [path]
    present = {item.name for item in os.scandir(path) if item.name.lower().endswith(".jsonl") and not item.is_dir()}
    names = sorted((name for name in present if not name.startswith(".")), key=_natural_order)
    if (inputs := _manifest_inputs(path)) is not None:
        _warn(path, "its manifest does not list", [name for name in names if name not in inputs])
        states = {name: item.state for name, item in inputs.items()}
        states |= {name: "missing" for name in inputs.keys() - present if states[name] == "done"}
        for state in sorted(set(states.values()) - {"done"}):
            _warn(path, f"are {state}", [inputs[name].path for name in inputs if states[name] == state])
        names = [name for name in inputs if states[name] == "done"]
        for name in names:
            if (lines := count_lines(path / name)) < (frames := inputs[name].frames):
                log.warning("%s has only %d of the %d frames that its manifest says", path / name, lines, frames)
    if not names:
        raise ValueError(f"there is no message in {path}: it holds no {'complete ' if inputs else ''}.jsonl file")
    return [path / name for name in names]


def count_lines(file: Path) -> int:
    with file.open("rb") as lines:
        return sum(1 for _ in lines)


def entries(file: Path) -> Iterator[Entry]:
    """A file's messages. Raises OSError, or ValueError with the line's number.

    A power cut may leave anything at a file's end, which is left out with a warning. A recorder's file may have whole
    lines after the damage too. In another file, that is an error.
    """
    is_recording, has_message = bool(RECORDING_NAME.fullmatch(file.name)), False
    first_fault, damaged_lines, last_damaged, number = "", 0, 0, 0
    for number, text in _pieces(file, is_recording):
        try:
            entry = to_entry(text)
        except ValueError as error:
            first_fault = first_fault or f"line {number} is not a message of framebus: {error}"
            damaged_lines, last_damaged = damaged_lines + (number != last_damaged), number
            if not (is_recording or _may_be_torn(text, has_message)):
                raise ValueError(f"{file}, {first_fault}") from None
            continue
        if first_fault and not is_recording:
            raise ValueError(f"{file}, {first_fault}")
        has_message = True
        if entry:
            is_recording = is_recording or entry.received is not None
            yield entry
    if not number:
        log.warning("%s is empty", file)
    elif damaged_lines == 1 and last_damaged == number and not text.endswith("\n"):
        log.warning("%s: its last line was cut short, and is left out", file)
    elif damaged_lines:
        log.warning("%s, %s. Damaged lines left out: %d", file, first_fault, damaged_lines)


def to_entry(line: str | bytes) -> Entry | None:
    """None for a kind of message that only a later release knows. Raises ValueError, with the reason."""
    try:
        raw = json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it must be one JSON object, in UTF-8, of at most 16 MiB") from None
    if not (isinstance(raw, dict) and "channel" in raw):
        raise ValueError("it has no `channel`")
    kind, received = str(raw.pop("topic", "det/")).partition("/")[0], raw.pop("received", None)
    if kind not in KINDS:
        return None
    if kind == "preview":
        with suppress(KeyError, TypeError, ValueError):
            raw["jpeg"] = base64.b64decode(raw["jpeg"], validate=True)
    return Entry(checked_message(kind, raw), checked_time("received", received))


def _pieces(file: Path, is_recording: bool) -> Iterator[tuple[int, str]]:
    """Numbered lines, split at the zeros that stand for blocks never written. An escaped stray byte is not JSON."""
    with open(file, "rb") as binary:
        encoding = "utf-8-sig" if is_recording else json.detect_encoding(binary.peek())  # damage is no sign of UTF-32
        text = io.TextIOWrapper(binary, encoding, "backslashreplace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
            for piece in re.findall(r"\0+|[^\0]+", line) if "\0" in line else [line]:
                if not piece.isspace():
                    yield number, piece


def _may_be_torn(text: str, follows_message: bool) -> bool:
    """Whether a power cut explains it. It does not explain an edited line, or another kind of file."""
    return not _WHOLE_OBJECT.fullmatch(text) if follows_message else bool(_FIRST_LINE_BEGUN.fullmatch(text))


def _natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold().removesuffix(".jsonl"))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _manifest_inputs(folder: Path) -> dict[str, _ManifestInput] | None:
    """The inputs, by their output's name. A run that has not ended has its latest changes in a journal."""
    path, changes = folder / "manifest.json", []
    with suppress(FileNotFoundError):  # read first, since a run saves its manifest before it deletes the journal
        changes = (folder / ".journal").read_bytes().split(b"\n")[:-1]
    try:
        manifest = json.loads(path.read_bytes())
        if not (isinstance(manifest, dict) and {"version", "inputs"} <= manifest.keys()):
            return None  # another program's
        return {
            item["output"]: _ManifestInput(
                str(item["input"]), str(item.get("state", "pending")), int(item.get("frames", 0))
            )
            for item in (*manifest["inputs"], *map(json.loads, changes))
        }
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise ValueError(f"{path} or its journal is damaged: name the .jsonl files instead of their folder") from None


def _warn(folder: Path, why: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        log.warning("%s: results that %s are left out: %s%s", folder, why, ", ".join(names[:_NAMES_SHOWN]), more)
