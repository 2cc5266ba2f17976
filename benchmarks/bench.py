"""What every benchmark is given."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import footage


@dataclass(frozen=True)
class Bench:
    data: Path
    peer: Path
    folder: Path
    seconds: float
    rounds: int

    def model(self, name: str = "vehicle-detection-0200") -> str:
        return str(self.data / f"models/{name}/FP16/{name}.xml")

    def clip(self, size: str, laps: int = 1) -> Path:
        return footage.make_clip(self.data / "clips/cars_768x768.h264", size, self.folder, laps)
