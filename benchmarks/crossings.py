"""The line counts of a real camera's footage, by `framebus track` and `framebus report`."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.camera_footage import LINES
from benchmarks.pipeline import Period
from testkit import COMMAND, pets


def recounted(period: Period) -> pets.Crossings:
    """Tracks one camera's results after the run, so that tracking is no part of its CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        results, site, state = (Path(folder, name) for name in ("results.jsonl", "site.yaml", "state"))
        results.write_bytes(b"".join(chunk for _, chunk in period.chunks))
        pets.write_site(site, Path("lot.mp4"), LINES)
        words = "track", results, "-c", site, "--camera", "pets", "--state", state
        subprocess.run([*COMMAND, *words], check=True, capture_output=True)
        return pets.reported(state)


def compared(counted: pets.Crossings, plain: pets.Crossings) -> str:
    verdict = "equal to" if counted == plain else "not equal to"
    return f"{counted.total()} crossings, {verdict} plain inference's {plain.total()} by line and direction"
