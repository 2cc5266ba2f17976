"""Samples what the node and its decoders use, once a second, and makes the `load` of a status from it."""

import math
import os
import secrets
import time
from collections import deque
from itertools import islice
from typing import Any

from infer_node.bus.channel import Channel
from infer_node.monitoring.capacity import Limits, Usage, bottleneck, cameras_that_fit, per_second
from infer_node.monitoring.processors import Processors
from infer_node.pipeline import Pipeline

# In samples, which are a second long.
_RECENT, _FEWEST_RECENT = 10, 2
_STEADY, _STEADY_IF_DOZING, _FEWEST_STEADY = 60, 600, 5
_SETTLING = 3  # after a camera comes online, it works off what was buffered while it opened


class LoadWindow:
    """Recent samples. The bottleneck uses the last seconds, and the estimate a longer time without cameras' starts."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._id = limits, secrets.token_hex(6)
        self._recent: deque[Usage] = deque(maxlen=_RECENT)
        self._steady: deque[Usage] = deque(maxlen=_STEADY_IF_DOZING)
        self._cameras = self._settled = 0

    def clear(self) -> None:
        self._recent.clear()
        self._steady.clear()
        self._settled = 0

    def add(self, sample: Usage, online: list[Channel]) -> dict[str, Any] | None:
        """Returns the `load`, once there are enough samples."""
        cameras = sum(channel.live for channel in online)
        self._settled = 0 if cameras > self._cameras else self._settled + 1
        self._cameras = cameras
        self._recent.append(sample)
        if why_not := _why_no_estimate(sample, online):
            self._steady.clear()
        elif self._settled >= _SETTLING:
            self._steady.appendleft(sample)
        if len(self._recent) < _FEWEST_RECENT:
            return None
        load = self._describe(per_second(self._recent))
        if why_not or len(self._steady) < _FEWEST_STEADY:
            load["no_estimate"] = why_not or "it needs a few more seconds"
        else:
            dozes = any(channel.dozing is not None for channel in online)
            samples = list(islice(self._steady, _STEADY_IF_DOZING if dozes else _STEADY))
            fit = cameras_that_fit(used := per_second(samples), self._limits)
            load["estimate"] = {
                "cameras": cameras,
                "more": max(0, math.floor(fit) - cameras) if load["bottleneck"] == "none" else 0,
                "cpus_each": round((used.decoders + used.node) / used.cameras, 4),
                "seconds": round(sum(sample.seconds for sample in samples)),
            }
        return load

    def _describe(self, used: Usage) -> dict[str, Any]:
        limits = self._limits
        busy = used.cgroup if limits.quota < limits.threads else used.host
        shares = {"cpus": limits.cpus, "decoders": used.decoders, "node": used.node, "loop": used.loop}
        shares["other"] = max(0.0, busy - used.decoders - used.node)
        if used.accelerator:
            shares["accelerator"] = min(1.0, used.accelerator)
        rounded = {key: round(float(share), 3) for key, share in shares.items()}
        return {"id": self._id, "bottleneck": bottleneck(used, limits), **rounded}


def _why_no_estimate(sample: Usage, online: list[Channel]) -> str:
    if sample.files:
        return "files run as fast as they can"
    if not all(channel.reports_cpu for channel in online):
        return "a decoder of an earlier release does not report its CPU time"
    return ""


class LoadMeter:
    """Only the loop's thread may call it, since it reads that thread's CPU time."""

    def __init__(self, pipeline: Pipeline, inference_threads: int | None) -> None:
        self._pipeline, self._processors = pipeline, Processors(os.sched_getaffinity(0))
        found = self._processors
        quota = found.quota.cpus if found.quota else math.inf
        self.limits = Limits(found.threads, found.cores, quota, inference_threads or math.inf)
        self._window = LoadWindow(self.limits)
        self._totals: Usage | None = None
        self._main_threads: dict[Channel, float] = {}
        self._reader_seconds = 0.0

    def restart(self) -> None:
        """Forgets the samples, which no longer apply after an edit."""
        self._window.clear()
        self._totals = None

    def note_slow_reader(self, seconds: float) -> None:
        self._reader_seconds += seconds

    def sample(self) -> dict[str, Any] | None:
        online = [channel for channel in self._pipeline.channels if channel.state == "online"]
        if not online and not any(channel.connected and not channel.live for channel in self._pipeline.channels):
            self._totals = None
            return None
        before, self._totals = self._totals, self._read_totals()
        earlier, self._main_threads = self._main_threads, {channel: channel.main_thread_seconds for channel in online}
        if before is None:
            return None
        used = Usage(*(now - then for now, then in zip(self._totals, before, strict=True)))
        cameras = sum(channel.live for channel in online)
        busiest = max((now - earlier.get(channel, now) for channel, now in self._main_threads.items()), default=0.0)
        used = used._replace(
            cameras=cameras * used.seconds,
            files=(len(online) - cameras if online else 1) * used.seconds,
            busiest_decoder=busiest,
            host=max(used.host, used.decoders + used.node),
        )
        return self._window.add(used, online)

    def _read_totals(self) -> Usage:
        now, pipeline, processors = time.monotonic(), self._pipeline, self._processors
        idle = processors.idle_seconds()
        return Usage(
            seconds=now,
            decoders=pipeline.channels.decoder_seconds,
            node=time.process_time(),
            loop=time.thread_time(),
            host=0.0 if idle is None else processors.threads * now - idle,
            cgroup=processors.quota.used_seconds() if processors.quota else 0.0,
            requests=pipeline.pool_seconds,
            accelerator=pipeline.accelerator_seconds,
            reader=self._reader_seconds,
        )
