"""The doctor's last check: `framebus run` on this machine's fastest path, with clips whose every box is known."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import openvino as ov

from common.errors import MAY_BE_WRONG, FramebusError
from common.process.isolated import call_isolated
from common.process.lifeline import die_with_parent
from framebus_tools.doctor import Finding, squares
from framebus_tools.printing import Result

_CHANNELS, _FRAMES, _ZOOM = 4, 100, 4
_TIMEOUT_SECONDS = 180.0
_SUBJECT, _FIX = "whole path", "leave --decoder and --frames at auto, which fall back, and report this"


class Route(NamedTuple):
    decoder: str
    frames: str
    device: str


def check(devices: Mapping[str, str]) -> Finding:
    """`devices` are OpenVINO's, with their full names."""
    route = _fastest(devices)
    try:
        proven, detail = judge(*_run(route))
    except FramebusError as error:
        proven, detail = False, str(error)
    detail = f"{' → '.join(route)}: {'PROVEN' if proven else 'REFUTED'}: {detail}"
    return Finding("ok" if proven else "problem", _SUBJECT, detail, _FIX)


def judge(results: list[Result], log: str, status: int = 0) -> tuple[bool, str]:
    """Every frame must have a result, with the red square of its own channel and number."""
    right = {
        (result["channel"], result["frame"])
        for result in results
        if squares.read_back(result) == (int(result["channel"]), result["frame"] % squares.POSITIONS)
        and result["objects"][0]["class_id"] == squares.RED
    }
    times = sorted(result["time"] for result in results)[len(results) // 4 :]  # by then every decoder has started
    rate = (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else 0
    complaints = dict.fromkeys(re.findall(r": (?:warning|error): (.*)", log))
    size = f"{_CHANNELS} × {_ZOOM * squares.WIDTH}×{_ZOOM * squares.HEIGHT} H.264, batch {_CHANNELS}, a tiny model"
    summary = f"{len(right)} of {_CHANNELS * _FRAMES} boxes are right, at {rate:.0f} frames/s ({size})"
    proven = len(right) == len(results) == _CHANNELS * _FRAMES and MAY_BE_WRONG not in log and status == 0
    return proven, "; ".join([summary, *list(complaints)[:3], *[f"exit status {status}"] * bool(status)])


def _fastest(devices: Mapping[str, str]) -> Route:
    for vendor, decoder, frames in (("Intel", "vpl", "dmabuf"), ("NVIDIA", "nvdec", "memfd")):
        for device, name in devices.items():
            if device.startswith("GPU") and vendor in name:
                return Route(decoder, frames, device)
    return Route("software", "memfd", "CPU")


def _run(route: Route) -> tuple[list[Result], str, int]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = call_isolated(_TIMEOUT_SECONDS, _write_inputs, Path(folder))
        options = [f"--{name}={value}" for name, value in route._asdict().items()]
        options += [f"--batch-size={_CHANNELS}", f"--jobs={_CHANNELS}", "--cache-dir=cache", "--format=jsonl"]
        try:
            run = subprocess.run(
                [sys.executable, "-P", "-m", "framebus_tools", "run", *inputs, *options],
                cwd=folder,
                env={name: value for name, value in os.environ.items() if not name.startswith("FRAMEBUS_")},
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
                preexec_fn=die_with_parent,
            )
        except subprocess.TimeoutExpired:
            raise FramebusError(f"it hung for {_TIMEOUT_SECONDS:g} s") from None
    results = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    return results, run.stderr, run.returncode


def _write_inputs(folder: Path) -> list[str]:
    """Returns the options that name them."""
    ov.save_model(squares.square_finder(), folder / "squares.xml", compress_to_fp16=False)
    for channel in range(_CHANNELS):
        pictures = (squares.picture(channel, index).repeat(_ZOOM, 0).repeat(_ZOOM, 1) for index in range(_FRAMES))
        squares.write_clip(folder / f"{channel}.mp4", pictures, preset="ultrafast")
    return ["--model=squares.xml", *(f"--input={channel}.mp4" for channel in range(_CHANNELS))]
