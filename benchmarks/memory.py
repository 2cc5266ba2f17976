"""Memory. PSS splits a library between all who have it, so this module imports none that the pipeline does."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.pipeline import framebus, watch
from benchmarks.rows import Row, verdict


def memory(bench: Bench) -> Iterator[Row]:
    def megabytes(channels: int, windows: int) -> list[float]:
        command = framebus([bench.clip("1080p")] * channels, "-m", bench.model(), "--loop")
        return [window.megabytes for window in watch(command, channels, bench.seconds, windows=windows)]

    four, eight = megabytes(4, 4 * bench.rounds), megabytes(8, bench.rounds)
    work, most, further = "Memory (PSS) of all processes", max(four), (max(eight) - max(four)) / 4
    yield Row(work, "4 × 1080p", "MB", four, verdict(f"at most {most:.0f}", most <= 350, "350"))
    yield Row(work, "a further channel", "MB", [further], verdict("", further <= 55, "55"))
    growth, span = four[-1] - four[len(four) // 2 - 1], len(four) // 2 * bench.seconds
    yield Row(work, f"growth in the last {span:g} s", "MB", [growth], verdict("", growth <= 2, "flat"))
