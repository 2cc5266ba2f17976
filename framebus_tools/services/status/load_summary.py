"""The `load` of each node's statuses, in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from common.sanitize import listed
from framebus import Status
from framebus_tools.services.origin import is_from_replay

_BOTTLENECKS = {
    "none": "none",
    "decoding": "decoding. Try a camera's smaller stream, --doze or --key-frames-only",
    "inference": "inference. Try a lower --fps, --doze, a smaller model or `framebus tune`",
    "loop": "the node's loop, which is one thread. Share the channels between several nodes",
    "reader": "a slow reader of `framebus run`'s results",
    "other": "other programs, which take most of the CPU",
}


def load_id(status: Status) -> str:
    return str(status.load.get("id", ""))


def by_node(statuses: Iterable[Status]) -> dict[str, list[Status]]:
    nodes: dict[str, list[Status]] = {}
    for status in statuses:
        nodes.setdefault(load_id(status), []).append(status)
    return nodes


def summarise(statuses: Sequence[Status]) -> Iterator[str]:
    """A few lines for each node that has a channel online. A tracker may pass on those of several."""
    nodes = by_node(status for status in statuses if status.state == "online" and not is_from_replay(status))
    for channels in nodes.values():
        if len(nodes) > 1:
            yield f"For {listed([status.channel for status in channels], 3)}:"
        try:
            lines = list(_of_node(channels))
        except (KeyError, TypeError, ValueError):
            lines = ["bottleneck: not known. The node has just started, or is of another release."]
        yield from (f"  {line}" if len(nodes) > 1 else line for line in lines)
    if sum("estimate" in channels[0].load for channels in nodes.values()) > 1:
        yield "Nodes on one host share its spare CPU time, so do not add their estimates."


def _of_node(channels: Sequence[Status]) -> Iterator[str]:
    load = max(channels, key=lambda status: len(status.load)).load
    yield f"bottleneck: {_BOTTLENECKS.get(load['bottleneck'], load['bottleneck'])}."
    accelerator = f" The accelerator is busy {load['accelerator']:.0%} of the time." if "accelerator" in load else ""
    yield (
        f"CPUs in use, of {load['cpus']:g}: decoders {load['decoders']:.2f}, the node {load['node']:.2f} "
        f"(its loop {load['loop']:.2f}), other programs {load['other']:.2f}.{accelerator}"
    )
    if "estimate" in load:
        yield _estimate(load["estimate"], channels, on_accelerator="accelerator" in load)
    else:
        yield f"No estimate of more cameras: {load['no_estimate']}."


def _estimate(estimate: Mapping[str, Any], channels: Sequence[Status], on_accelerator: bool) -> str:
    more = estimate["more"]
    count = f"About {more} more such {'camera' if more == 1 else 'cameras'}" if more else "No more such cameras"
    text = (
        f"{count} would fit. The average camera took {estimate['cpus_each']:.3f} CPUs "
        f"over the last {estimate['seconds']} s."
    )
    if any(status.dozing is not None for status in channels):
        text += " This assumes that they doze as much as in that time, and do not all wake at once."
    if on_accelerator:
        text += " An accelerator may take more, as its batches fill."
    if any(status.decoder != "software" for status in channels):
        text += " The limits of a hardware decoder are not counted."
    return text
