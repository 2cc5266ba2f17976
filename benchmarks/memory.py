"""Memory use. PSS divides a library among its processes, so this module imports none that the pipeline does."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.camera_footage import QUIET
from benchmarks.config import BenchmarkConfig
from benchmarks.contenders import DOZE, PLAIN, command
from benchmarks.pipeline import framebus, watch
from benchmarks.rows import Row
from testkit.cameras import CameraServer

_FEW, _MANY = 4, 8  # with fewer than 4, the fork server preloads less, and that would count as the cameras' memory
_WARM_UP_SECONDS = 6


def memory(config: BenchmarkConfig) -> Iterator[Row]:
    def megabytes(channels: int, periods: int) -> list[float]:
        words = framebus([config.clip("1080p")] * channels, "-m", config.model(), "--loop")
        return [period.megabytes for period in watch(words, channels, config.seconds, periods=periods)]

    four, eight = megabytes(4, 4 * config.rounds), megabytes(8, config.rounds)
    work, most, further = "Memory (PSS) of all processes", max(four), (max(eight) - max(four)) / 4
    yield Row(work, "4 × 1080p", "MB", four, f"at most {most:.0f}")
    yield Row(work, "a further file, with B-frames", "MB", [further])
    half = len(four) // 2
    growth = max(four[half:]) - max(four[:half])  # peaks, because a looped file frees its frames at each end
    yield Row(work, f"growth in the last {half * config.seconds:g} s", "MB", [growth])
    for contender, case in ((PLAIN, "a further real camera"), (DOZE, "a further real camera, `--doze`")):
        yield Row(work, case, "MB", [_further_camera(config, contender)])


def _further_camera(config: BenchmarkConfig, contender: str) -> float:
    clips = {"lot": QUIET.clip(config.data, config.folder)}
    with tempfile.TemporaryDirectory() as folder, CameraServer(Path(folder), clips) as server:

        def megabytes(count: int) -> float:
            words = command(contender, config, [server.address("lot")] * count)
            return watch(words, count, config.seconds, _WARM_UP_SECONDS)[0].megabytes

        return (megabytes(_MANY) - megabytes(_FEW)) / (_MANY - _FEW)
