"""The paths and durations that every benchmark takes."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BenchmarkConfig:
    data: Path
    peer: Path
    folder: Path
    seconds: float
    rounds: int
    cycles: int = 1

    def model(self, name: str = "vehicle-detection-0200") -> str:
        return str(self.data / f"models/{name}/FP16/{name}.xml")

    def clip(self, size: str, repeats: int = 1) -> Path:
        arguments = str(self.data / "clips/cars_768x768.h264"), size, str(self.folder), str(repeats)
        return Path(
            subprocess.check_output([sys.executable, "-m", "benchmarks.footage", *arguments], text=True).strip()
        )
