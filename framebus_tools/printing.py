"""Results on stdout."""

import os
import select
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from common.errors import FramebusError
from common.sanitize import printable

_JSON = msgspec.json.Encoder()

Result = Mapping[str, Any]
"""The map of a `det/` message."""


def write(text: str) -> None:
    """Unbuffered, so that no signal finds us with output to flush to a reader who has stopped reading."""
    data = memoryview(text.encode())
    while data:
        try:
            data = data[os.write(sys.stdout.fileno(), data) :]
        except BlockingIOError:  # the reader gave us a non-blocking pipe
            select.select([], [sys.stdout], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise FramebusError(f"cannot write the results: {error.strerror}") from None


def write_last(text: str, interrupted: bool) -> None:
    """Like `write`, but after an interruption it does not wait for a reader who has no room."""
    with suppress(BrokenPipeError):
        if not interrupted or select.select([], [sys.stdout], [], 0)[1]:
            write(text)


def as_jsonl(batch: Sequence[Result]) -> str:
    return _JSON.encode_lines(batch).decode()


def as_text(batch: Sequence[Result]) -> str:
    """The layout of Intel's multi-source sample. `imageN` is a frame's place in the batch."""
    lines = ["Frames " + " ".join(f"[stream_id={result['channel']}]" for result in batch)]
    for index, result in enumerate(batch):
        for item in result["objects"]:
            box = ", ".join(f"{side:.2f}" for side in item["box"])
            lines.append(f"image{index}: bbox {box}, confidence = {item['score']:.5f}{attributes_text(item)}")
    return "\n".join(lines) + "\n"


def text_summary(frames: int, seconds: float) -> str:
    return f"decoded and infered {frames} frames\nTime = {seconds:.6f}s\n"  # spelled as the sample spells it


def attributes_text(raw: Mapping[str, Any]) -> str:
    """Those of an object or an event, such as ` (color=red, type=van)`. Empty if it has none."""
    if not (attributes := raw.get("attributes")):
        return ""
    return printable(" (" + ", ".join(f"{name}={each['label']}" for name, each in attributes.items()) + ")")


def as_sentence(result: Result) -> str:
    objects = ", ".join(f"{item['label']} {item['score']:.2f}{attributes_text(item)}" for item in result["objects"])
    return f"channel {result['channel']}, frame {result['frame']}: {objects or 'nothing'}"
