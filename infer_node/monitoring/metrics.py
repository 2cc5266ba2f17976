"""The node's counters as Prometheus metrics, read only when they are scraped."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from infer_node.bus.channel import Channel
from infer_node.histogram import Histogram
from infer_node.monitoring.health import Health
from infer_node.pipeline import Pipeline

_COUNTERS = {
    "decoded": ("framebus_frames_decoded", "Frames decoded."),
    "analysed": ("framebus_frames_analysed", "Frames with a result."),
    "reused": ("framebus_frames_reused", "Frames that got an earlier frame's objects."),
    "skipped": ("framebus_frames_skipped", "Frames skipped by --fps."),
    "errors": ("framebus_errors", "Damaged frames, and frames whose inference failed."),
    "reconnects": ("framebus_reconnects", "Reconnects of the camera or its decoder."),
}


class NodeCollector(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        if pipeline := self._health.pipeline:
            yield from _of_channels(list(pipeline.channels))
            yield from _of_requests(pipeline)
            yield from _of_load(pipeline.channels.node.load or {})


def _of_channels(channels: list[Channel]) -> Iterator[Metric]:
    counters = {key: CounterMetricFamily(*words, labels=["channel"]) for key, words in _COUNTERS.items()}
    dropped = CounterMetricFamily("framebus_frames_dropped", "Frames dropped under load.", labels=["channel", "reason"])
    ages = HistogramMetricFamily(
        "framebus_frame_age_seconds", "Time from reading a frame to its result.", labels=["channel"]
    )
    online = GaugeMetricFamily("framebus_channel_online", "1 while the channel is online.", labels=["channel"])
    warned = GaugeMetricFamily("framebus_channel_warning", "1 if a self-check has failed.", labels=["channel"])
    info = GaugeMetricFamily(
        "framebus_channel_info",
        "The channel's state, back end and memory.",
        labels=["channel", "state", "decoder", "frames"],
    )
    dozing = GaugeMetricFamily("framebus_channel_dozing", "1 while the channel dozes.", labels=["channel"])
    timings = GaugeMetricFamily("framebus_step_seconds", "Recent time a frame in a step.", labels=["channel", "step"])
    unanswered = CounterMetricFamily(
        "framebus_crops_unanswered", "Crops that a secondary model had no time for, or failed on.", labels=["channel"]
    )
    for channel in channels:
        totals, name = channel.totals() | {"reused": channel.reused}, channel.name
        for key, counter in counters.items():
            counter.add_metric([name], totals[key])
        for reason, count in channel.drops().items():
            dropped.add_metric([name, reason], count)
        _add(ages, [name], channel.ages)
        online.add_metric([name], int(channel.state == "online"))
        warned.add_metric([name], int(bool(channel.warning)))
        info.add_metric([name, channel.state, channel.decoder, channel.memory], 1)
        if (dozes := channel.dozing) is not None:
            dozing.add_metric([name], int(dozes))
        if channel.unanswered is not None:
            unanswered.add_metric([name], channel.unanswered)
        for step, milliseconds in channel.timings.milliseconds().items():
            timings.add_metric([name, step], milliseconds / 1000)
    yield from (*counters.values(), dropped, ages, online, warned, info, dozing, timings, unanswered)


def _of_requests(pipeline: Pipeline) -> Iterator[Metric]:
    fill = HistogramMetricFamily("framebus_batch_fill_ratio", "Frames in a batch, divided by the batch size.")
    _add(fill, [], pipeline.fill)
    pools = [stage.requests for stage in pipeline.stages]
    yield fill
    yield GaugeMetricFamily("framebus_models", "Models that are loaded.", len(pools))
    yield GaugeMetricFamily("framebus_requests", "Size of all request pools.", sum(pool.size for pool in pools))
    yield GaugeMetricFamily("framebus_requests_busy", "Requests that are running.", sum(pool.busy for pool in pools))
    yield CounterMetricFamily("framebus_request_busy_seconds", "Time spent in requests.", pipeline.busy_seconds)


def _of_load(load: Mapping[str, Any]) -> Iterator[Metric]:
    if load:
        bottleneck = GaugeMetricFamily("framebus_bottleneck_info", "What holds the node back.", labels=["bottleneck"])
        bottleneck.add_metric([load["bottleneck"]], 1)
        yield bottleneck
    if estimate := load.get("estimate"):
        yield GaugeMetricFamily("framebus_spare_cameras", "How many more such cameras would fit.", estimate["more"])


def _add(family: HistogramMetricFamily, labels: list[str], histogram: Histogram) -> None:
    bounds = [*map(str, histogram.bounds), "+Inf"]
    family.add_metric(labels, list(zip(bounds, accumulate(histogram.counts), strict=True)), histogram.total)
