"""Memory use. PSS divides a library among its processes, so this module imports none that the pipeline does."""

from collections.abc import Iterator

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import framebus, watch
from benchmarks.rows import Row


def memory(config: BenchmarkConfig) -> Iterator[Row]:
    def megabytes(channels: int, periods: int) -> list[float]:
        command = framebus([config.clip("1080p")] * channels, "-m", config.model(), "--loop")
        return [period.megabytes for period in watch(command, channels, config.seconds, periods=periods)]

    four, eight = megabytes(4, 4 * config.rounds), megabytes(8, config.rounds)
    work, most, further = "Memory (PSS) of all processes", max(four), (max(eight) - max(four)) / 4
    yield Row(work, "4 × 1080p", "MB", four, f"at most {most:.0f}")
    yield Row(work, "a further channel", "MB", [further])
    growth, span = four[-1] - four[len(four) // 2 - 1], len(four) // 2 * config.seconds
    yield Row(work, f"growth in the last {span:g} s", "MB", [growth])
