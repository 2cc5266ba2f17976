"""From what the node has used, to its bottleneck and the number of cameras that would fit. It reads no clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from common.bus.protocol import MAX_CHANNELS

_FULL = 0.9  # beyond this share of anything, frames queue
_LOOP_FULL = 0.8  # the loop also waits for the interpreter's lock, which takes no CPU time
_REQUESTS_FULL = 0.8  # a request is idle from its end until the loop has refilled it
_READER_SLOW = 0.5
_SECOND_THREAD = 0.25  # what a core's second hyper-thread adds to its first


class Usage(NamedTuple):
    """Seconds of each thing, within `seconds` of elapsed time.

    Attributes:
        cameras: Of live channels that were online.
        files: Of other channels, which run as fast as they can.
        decoders: CPU time of all decoders, and `busiest_decoder` that of the main thread that used most.
        node: CPU time of the node, of which `loop` is its loop's.
        host: CPU time of every program, on the CPUs that the node may use.
        cgroup: CPU time of every program that shares the node's quota.
        requests: In which requests ran, divided by their number.
        accelerator: In which a device other than the CPU had any request.
        reader: In which results waited for `framebus run` to take them.
    """

    seconds: float = 0.0
    cameras: float = 0.0
    files: float = 0.0
    decoders: float = 0.0
    busiest_decoder: float = 0.0
    node: float = 0.0
    loop: float = 0.0
    host: float = 0.0
    cgroup: float = 0.0
    requests: float = 0.0
    accelerator: float = 0.0
    reader: float = 0.0


def per_second(samples: Iterable[Usage]) -> Usage:
    totals = [sum(column) for column in zip(*samples, strict=True)]
    return Usage(*(total / totals[0] for total in totals))


@dataclass(frozen=True)
class Limits:
    """`threads` are logical CPUs on `cores` physical ones. The last two are a cgroup's quota and `--threads`."""

    threads: int
    cores: int
    quota: float = math.inf
    inference_threads: float = math.inf

    @property
    def cpus(self) -> float:
        """How many CPUs the node may use."""
        return min(self.threads, self.quota)

    def work(self, busy_threads: float) -> float:
        """How many cores' worth of work the busy threads do. Linux gives each core one thread before any gets two."""
        return min(busy_threads, self.cores) + _SECOND_THREAD * max(0.0, busy_threads - self.cores)


def bottleneck(used: Usage, limits: Limits) -> str:
    """What holds the node back, from its usage `per_second`."""
    if used.reader > _READER_SLOW:
        return "reader"
    if used.loop > _LOOP_FULL:
        return "loop"
    requests_full = used.requests > _REQUESTS_FULL
    if requests_full and used.accelerator:
        return "inference"
    for size, busy in ((limits.quota, used.cgroup), (limits.threads, used.host)):
        if busy > _FULL * size:
            if busy > 2 * (used.decoders + used.node):
                return "other"
            return "decoding" if used.decoders > used.node else "inference"
    if requests_full:
        return "inference"
    return "decoding" if used.files or used.busiest_decoder > _FULL else "none"


def cameras_that_fit(used: Usage, limits: Limits) -> float:
    """How many of the average camera would fill whatever runs out first, if other programs go on as they do."""
    ours = used.decoders + used.node
    host = max(used.host, ours)
    work = limits.work(host)
    spare_and_ours = {
        "cpus": (_FULL * limits.work(limits.threads) - work, work * ours / host if host else 0.0),
        "quota": (_FULL * limits.quota - used.cgroup, min(ours, used.cgroup)),  # decoders may have their own cgroups
        "threads": (_FULL * limits.inference_threads - (used.node - used.loop), used.node - used.loop),
        "loop": (_LOOP_FULL - used.loop, used.loop),
        "requests": (_REQUESTS_FULL - used.requests, used.requests),
        "accelerator": (_FULL - used.accelerator, used.accelerator),
    }
    growth = min((spare / taken for spare, taken in spare_and_ours.values() if taken > 0), default=math.inf)
    return min(max(0.0, used.cameras * (1 + growth)), MAX_CHANNELS)
