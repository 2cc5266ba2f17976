"""From a finished batch, or a channel's state, to the messages of docs/messages.md."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import msgpack

from common.bus.protocol import Filter
from common.geometry import Rect
from common.publish.publisher import Publisher
from infer_node.bus.channels import Channel
from infer_node.bus.connection import Frame
from infer_node.models.detections import Selection
from infer_node.models.detector import Detector, Outputs
from infer_node.models.labels import class_ids
from infer_node.publish.feed import Feed, Record


@dataclass(frozen=True)
class Results:
    detector: Detector
    selection: Selection
    memory_kind: str
    publisher: Publisher
    feed: Feed | None
    previews: bool

    def selection_for(self, own: Filter) -> Selection:
        usual = self.selection
        return Selection(
            usual.threshold if own.threshold is None else own.threshold,
            usual.classes if own.classes is None else class_ids(self.detector.labels, own.classes),
            own.max_objects or usual.max_objects,
        )

    def is_watched(self, channel: str) -> bool:
        return self.previews and self.publisher.is_watched(channel)

    def deliver(self, frames: list[Frame], outputs: Outputs | None, then: Callable[[], None]) -> None:
        selections = [frame.connection.selection for frame in frames if not frame.ready.reused]
        found = iter(() if outputs is None else self.detector.detect(outputs, selections))
        analysed, lost = [], []
        for frame in frames:
            connection = frame.connection
            if not frame.ready.reused:
                connection.objects = None if outputs is None else self._objects(frame, next(found))
            if connection.objects is None:
                connection.channel.tally.errors += 1
                lost.append(_identity(frame))
            else:
                analysed.append(self._publish_frame(frame))
        if self.feed:  # a batch is lost whole or not at all
            self.feed.send(Record.LOST if lost else Record.ANALYSED, lost or analysed, then)
        else:
            then()

    def publish_status(self, channel: Channel) -> None:
        body = {
            "state": channel.state,
            "reason": channel.reason,
            "decoder": channel.decoder,
            "frames": self.memory_kind,
            "model": self.detector.name,
            **channel.totals(),
        }
        self.publisher.publish("status", channel.name, body)

    def _objects(self, frame: Frame, rows: list[list[float]]) -> list[dict[str, object]]:
        ready, objects = frame.ready, []
        canvas, region = frame.connection.memory.canvas, ready.region or Rect(0, 0, ready.width, ready.height)
        for class_id, score, *corners in rows:
            box = canvas.to_source(corners, ready.rect, region)
            if box[0] < box[2] and box[1] < box[3]:  # else it lay wholly outside the frame
                label = self.detector.label(int(class_id))
                objects.append({"box": box, "score": round(score, 5), "class_id": int(class_id), "label": label})
        return objects

    def _publish_frame(self, frame: Frame) -> bytes:
        ready, channel = frame.ready, frame.connection.channel
        channel.analysed += 1
        channel.watched = self.is_watched(channel.name)
        if ready.jpeg and channel.watched:
            self.publisher.publish(
                "preview", channel.name, {"epoch": ready.epoch, "frame": ready.frame, "jpeg": ready.jpeg}
            )
        channel.ages.observe(max(0.0, time.time() - ready.time))
        body: dict[str, object] = {
            "epoch": ready.epoch,
            "frame": ready.frame,
            "pts": ready.pts,
            "time": ready.time,
            "width": ready.width,
            "height": ready.height,
            "objects": frame.connection.objects,
        }
        if ready.file is not None:
            body["file"] = ready.file
        if ready.reused:
            body["reused"] = True
            channel.reused += 1
        return self.publisher.publish("det", channel.name, body)


def _identity(frame: Frame) -> bytes:
    ready = frame.ready
    return bytes(msgpack.packb({"channel": frame.connection.channel.name, "epoch": ready.epoch, "frame": ready.frame}))
