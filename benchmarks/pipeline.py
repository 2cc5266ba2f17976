"""The rate of `framebus run`, as its user sees it."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

COMMAND = [sys.executable, "-P", "-c", "from framebus_tools.cli import main; main()"]
_WARM_UP_SECONDS = 2


def measure(clip: Path, channels: int, options: Sequence[str], seconds: float) -> float:
    """Results a second on its stdout, after a warm-up, with every frame of every channel analysed."""
    command = [*COMMAND, "run", *["-i", str(clip)] * channels, "--loop", "--format", "jsonl", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout
        assert run.stderr
        if not run.stdout.readline():
            raise SystemExit(run.stderr.read().decode())
        start, frames = time.monotonic() + _WARM_UP_SECONDS, 0
        for _ in run.stdout:
            now = time.monotonic()
            if now >= start + seconds:
                break
            frames += now >= start
        run.terminate()
        run.communicate()
    return frames / seconds
