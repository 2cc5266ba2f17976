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
from typing import Any, NamedTuple

from framebus.checks import checked_message, checked_time
from framebus.messages import KINDS, Frame, Message

log = logging.getLogger("framebus")

MAX_LINE_CHARACTERS = 16 << 20
RECORDING_NAME = re.compile(r"(\d{8})_\d{8}T\d{6}Z\.jsonl")
_NAMES_SHOWN = 5


class Entry(NamedTuple):
    """One line. `received` is the Unix time at which a recorder got the message."""

    message: Message
    received: float | None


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
        states = {name: "missing" if s == "done" and name not in present else s for name, (_, s) in inputs.items()}
        for state in sorted(set(states.values()) - {"done"}):
            _warn(path, f"are {state}", [inputs[name][0] for name in inputs if states[name] == state])
        names = [name for name in inputs if states[name] == "done"]
    if not names:
        raise ValueError(f"there is no message in {path}: it holds no {'complete ' if inputs else ''}.jsonl file")
    return [path / name for name in names]


def entries(file: Path) -> Iterator[Entry]:
    """A file's messages. Raises OSError, or ValueError with the line's number.

    A power cut may leave anything at a file's end, which is left out with a warning. A recorder's file may have whole
    lines after the damage too. In another file, that is an error.
    """
    recording = bool(RECORDING_NAME.fullmatch(file.name))
    is_ours, first_damaged, damaged = recording, 0, 0
    for number, line in enumerate(_lines(file), 1):
        found, is_whole = _maps_in(line)
        for raw in found:
            if damaged and not recording:
                raise _not_a_message(file, first_damaged)
            try:
                entry = to_entry(raw)
            except KeyError as error:
                if not recording:
                    raise _not_a_message(file, number, f"it has no `{error.args[0]}`") from None
                is_whole = False
            except ValueError as error:
                raise _not_a_message(file, number, str(error)) from None
            else:
                is_ours = True
                if entry:
                    recording = recording or entry.received is not None
                    yield entry
        if not is_whole:
            if not (is_ours or _is_cut_short(line)):
                raise _not_a_message(file, number)
            first_damaged, damaged = first_damaged or number, damaged + 1
    if damaged == 1 and first_damaged == number:
        log.warning("%s: its last line was cut short, and is left out", file)
    elif damaged:
        log.warning("%s is damaged from line %d on. Lines left out: %d", file, first_damaged, damaged)


def to_entry(raw: dict[str, Any]) -> Entry | None:
    """None for a kind of message that only a later release knows."""
    topic, received = raw.pop("topic", "det/"), raw.pop("received", None)
    if not isinstance(topic, str):
        raise ValueError("`topic` must be text")
    if (kind := topic.partition("/")[0]) not in KINDS:
        return None
    if kind == "preview":
        with suppress(TypeError, ValueError):
            raw["jpeg"] = base64.b64decode(raw["jpeg"], validate=True)
    return Entry(checked_message(kind, raw), checked_time("received", received))


def _lines(file: Path) -> Iterator[str]:
    """PowerShell saves what it redirects as UTF-16. The file is opened once, since it may be a pipe."""
    with open(file, "rb") as binary:
        if not (head := binary.peek(4)[:4]):
            log.warning("%s is empty", file)
        encoding = json.detect_encoding(head) if any(head) else "utf-8"
        with io.TextIOWrapper(binary, encoding, errors="replace") as text:
            while line := text.readline(MAX_LINE_CHARACTERS):
                yield line


def _maps_in(line: str) -> tuple[list[dict[str, Any]], bool]:
    """What may be messages, and whether that is all the line holds. Zeros may stand before or after a whole one."""
    try:
        if isinstance(raw := json.loads(line), dict) and "channel" in raw:
            return [raw], True
    except (ValueError, RecursionError):
        found = []
        for piece in re.findall(r'(?:^|\0)(\{"[^\0]*)', line):
            with suppress(ValueError, RecursionError):
                found.append(json.JSONDecoder().raw_decode(piece)[0])
        return [raw for raw in found if "channel" in raw], line.isspace()
    return [], False


def _is_cut_short(line: str) -> bool:
    """Whether a file's only line is what a power cut leaves of its first message."""
    start = line.partition("\0")[0][:5]
    is_begun = any(opening.startswith(start) for opening in ('{"v":', '{"top')) and line.find("\0") != 0
    return not line.strip("\0") or (is_begun and not line.endswith("\n") and len(line) < MAX_LINE_CHARACTERS)


def _not_a_message(file: Path, number: int, reason: str = "") -> ValueError:
    return ValueError(
        f"{file}, line {number} is not a message of framebus" + (f": {reason}" if reason else ", as JSON")
    )


def _natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold().removesuffix(".jsonl"))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _manifest_inputs(folder: Path) -> dict[str, tuple[str, str]] | None:
    """Each output's input and state. A run that is going on, or was killed, has its latest changes in a journal."""
    path, changes = folder / "manifest.json", []
    with suppress(FileNotFoundError):  # read first, since a run saves its manifest before it deletes the journal
        changes = (folder / ".journal").read_bytes().split(b"\n")[:-1]
    try:
        manifest = json.loads(path.read_bytes())
        if not (isinstance(manifest, dict) and {"version", "inputs"} <= manifest.keys()):
            return None  # another program's
        return {
            item["output"]: (str(item["input"]), str(item.get("state", "pending")))
            for item in (*manifest["inputs"], *map(json.loads, changes))
        }
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ValueError(f"{path} or its journal is damaged: name the .jsonl files instead of their folder") from None


def _warn(folder: Path, why: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        log.warning("%s: results that %s are left out: %s%s", folder, why, ", ".join(names[:_NAMES_SHOWN]), more)
