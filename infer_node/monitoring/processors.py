"""The CPUs that this process may use, and how busy they are: its affinity, hyper-threads and cgroup quota."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Quota:
    """A cgroup's limit. `usage` is the file that has the CPU time of all its processes."""

    cpus: float
    usage: Path

    def used_seconds(self) -> float:
        with suppress(OSError):
            first = self.usage.read_text().split()
            return int(first[1]) / 1e6 if first[0] == "usage_usec" else int(first[0]) / 1e9
        return 0.0


class Processors:
    """`threads` counts logical CPUs, and `cores` the physical ones that they are on."""

    def __init__(self, cpus: set[int], root: Path = Path("/")) -> None:
        self._stat, self._names = root / "proc/stat", {f"cpu{cpu}" for cpu in cpus}
        siblings = {_text(root / f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list") or n for n in cpus}
        self.threads, self.cores = len(cpus), len(siblings)
        self.quota = min(_quotas(root), key=lambda quota: quota.cpus, default=None)

    def idle_seconds(self) -> float | None:
        """None where the kernel does not say, as in some sandboxes."""
        rows = (line.split() for line in _text(self._stat).splitlines() if line.startswith("cpu"))
        ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in self._names)
        return ticks / os.sysconf("SC_CLK_TCK") or None


def _quotas(root: Path) -> Iterator[Quota]:
    """Those of our cgroup and its ancestors, in either version of cgroups."""
    mounts = root / "sys/fs/cgroup"
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        for group in (own := Path(name.lstrip("/")), *own.parents):
            if not controllers:
                limit, _, period = _text(mounts / group / "cpu.max").partition(" ")
                usage = mounts / group / "cpu.stat"
            elif "cpu" in controllers.split(","):
                limit, period = (_text(mounts / "cpu" / group / f"cpu.cfs_{key}_us") for key in ("quota", "period"))
                usage = mounts / "cpuacct" / group / "cpuacct.usage"
            else:
                break
            if limit.isdigit() and period.isdigit():
                yield Quota(int(limit) / int(period), usage)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""
