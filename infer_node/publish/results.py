"""Turns a frame's detections, or a channel's state, into the messages of docs/messages.md."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgpack
from msgspec import UNSET

from common.publish.publisher import Publisher, asks_for_previews
from infer_node.bus.channel import Channel
from infer_node.bus.connection import Frame
from infer_node.models.detections import Detections
from infer_node.models.masks import LazyMasks
from infer_node.publish.feed import Feed, Record
from infer_node.views.cascade import Result


@dataclass(frozen=True)
class Results:
    publisher: Publisher
    feed: Feed | None
    previews: bool

    def is_watched(self, channel: str) -> bool:
        if self.feed and self.feed.relays:
            return self.previews and asks_for_previews(self.feed.watched, channel)
        return self.previews and self.publisher.is_watched(channel)

    def deliver(self, frames: list[Frame], then: Callable[[], None]) -> None:
        """Frames with and without a result stay in order, since `run` takes each for its channel's progress."""
        runs = [
            (Record.LOST if lost else Record.ANALYSED, [self._deliver(frame, lost) for frame in run])
            for lost, run in groupby(frames, _is_lost)
        ]
        if self.feed:
            for kind, payloads in runs[:-1]:
                self.feed.send(kind, payloads)
            self.feed.send(*runs[-1], then)
        else:
            then()

    def publish_status(self, channel: Channel) -> None:
        body: dict[str, object] = {
            "state": channel.state,
            "reason": channel.reason,
            "decoder": channel.decoder,
            "frames": channel.memory,
            "model": channel.model,
            **channel.totals(),
        }
        if channel.removed:
            body["removed"] = True
        if channel.moved:
            body["moved"] = True
        if channel.node.rejected_edit:
            body["rejected_edit"] = channel.node.rejected_edit
        if channel.warning:
            body["warning"] = channel.warning
        if channel.unanswered is not None:
            body["unanswered"] = channel.unanswered
        if channel.dozing is not None:
            body["dozing"] = channel.dozing
        if timings := channel.timings.milliseconds():
            body["timings"] = timings
        if channel.node.load:
            body["load"] = channel.node.load
        self._publish(Record.STATUS, channel, body)

    def _publish(self, kind: Record, channel: Channel, body: dict[str, object]) -> None:
        payload = self.publisher.publish(kind.value, channel.name, _with_term(body, channel))
        if self.feed:
            self.feed.relay(kind, payload)

    def _deliver(self, frame: Frame, is_lost: bool) -> bytes:
        if frame.result is None:
            frame.connection.channel.tally.errors += 1
        elif is_lost:
            frame.connection.channel.tally.skipped += 1
        else:
            return self._publish_frame(frame, frame.result)
        return _identity(frame)

    def _publish_frame(self, frame: Frame, result: Result) -> bytes:
        ready, channel = frame.ready, frame.connection.channel
        channel.analysed += 1
        channel.watched = self.is_watched(channel.name)
        if ready.jpeg and channel.watched:
            self._publish(Record.PREVIEW, channel, {"epoch": ready.epoch, "frame": ready.frame, "jpeg": ready.jpeg})
        channel.ages.observe(max(0.0, time.time() - ready.time))
        body: dict[str, object] = {
            "epoch": ready.epoch,
            "frame": ready.frame,
            "pts": ready.pts,
            "time": ready.time,
            "width": ready.width,
            "height": ready.height,
            "objects": _with_answers(wire_form(result.detections, frame.connection.stage.network.label), result),
        }
        if ready.file is not None:
            body["file"] = ready.file
        if ready.recorded is not UNSET:
            body["recorded"] = ready.recorded
        if ready.reused:
            body["reused"] = True
            channel.reused += 1
        elif result.unanswered:
            channel.unanswered = (channel.unanswered or 0) + result.unanswered
        if ready.dozing:
            body["dozing"] = True
        return self.publisher.publish("det", channel.name, _with_term(body, channel))


def wire_form(found: Detections, label: Callable[[int], str]) -> list[dict[str, object]]:
    """The `objects` of a `det/` message."""
    objects: list[dict[str, object]] = [
        {"box": box, "score": round(score, 5), "class_id": class_id, "label": label(class_id)}
        for box, score, class_id in zip(
            found.boxes.tolist(), found.scores.tolist(), found.class_ids.tolist(), strict=True
        )
    ]
    if found.keypoints is not None:
        for item, keypoints in zip(objects, found.keypoints.tolist(), strict=True):
            item["keypoints"] = keypoints
    if found.masks is not None:
        assert not isinstance(found.masks, LazyMasks), "with_masks comes first"
        for item, mask in zip(objects, found.masks, strict=True):
            item["mask"] = {"size": [mask.height, mask.width], "counts": mask.counts}
    return objects


def _is_lost(frame: Frame) -> bool:
    """Also if it is another host's to publish. Call it once for each frame."""
    channel = frame.connection.channel
    if channel.catch_up and channel.catch_up.is_over(frame.ready):
        channel.catch_up = None
    return frame.result is None or channel.moved or channel.catch_up is not None


def _with_term(body: dict[str, object], channel: Channel) -> dict[str, object]:
    if channel.term is not None:
        body["term"] = channel.term
    return body


def _with_answers(objects: list[dict[str, Any]], result: Result) -> list[dict[str, Any]]:
    for index, (attributes, embedding) in result.answers:
        if attributes:
            objects[index]["attributes"] = objects[index].get("attributes", {}) | attributes
        if embedding:
            objects[index]["embedding"] = embedding
    return objects


def _identity(frame: Frame) -> bytes:
    ready = frame.ready
    return bytes(msgpack.packb({"channel": frame.connection.channel.name, "epoch": ready.epoch, "frame": ready.frame}))
