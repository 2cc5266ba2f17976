"""Tiles and crops, over random orders of cutting, completion, failure and death.

The pipeline is real. A stand-in decoder writes into each slot which view it is, and stand-in models read that.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from msgspec import UNSET

from common.bus import protocol
from common.bus.protocol import Announce, Hello, Ready
from common.bus.views import Piece, Pieces, max_kept
from common.errors import ProtocolError
from common.geometry import Canvas, Rect
from infer_node import outputs
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import Channels
from infer_node.configuration import Configuration
from infer_node.pipeline import Pipeline
from infer_node.settings import FilterSettings, SecondarySettings
from infer_node.stage.loader import Loaded
from infer_node.stage.requests import Batch
from infer_node.stage.scheduler import Scheduler
from infer_node.stage.stage import Analysis, Secondary, Stage
from tests.support.detections import detections

WHOLE, TILES = Rect(0, 0, 800, 400), (Rect(0, 0, 400, 400), Rect(400, 0, 400, 400))
CANVAS, picks = Rect(0, 0, 8, 8), st.integers(0, 99)


class Detector:
    """It sees one object in the middle of each tile. Its class says how often that tile has changed."""

    name, labels = "detector", {}

    def detect(self, views, filters):
        return [detections(*[[view.state, 1, 0.25, 0.25, 0.75, 0.75]] * (view.region in TILES)) for view in views]


class Classifier:
    name = "classifier"

    def answer(self, views, count):
        return views


class Requests:
    """Batches end when the test says so. Their pixels are read only then, so an early overwrite would show."""

    read_ahead, size = None, 2

    def __init__(self):
        self.running, self.ended = deque(), deque()

    def submit(self, items):
        self.running.append(Batch(None, items))

    def finished(self):
        while self.ended:
            yield self.ended.popleft()

    def retire(self, pool):
        pass


@dataclass(eq=False)
class Decoder:
    """`states` has those of each frame's tiles."""

    live: bool
    connection: object = None
    slots: dict = field(default_factory=dict)
    lent: dict = field(default_factory=dict)
    cuts: deque = field(default_factory=deque)
    states: dict = field(default_factory=dict)
    present: list = field(default_factory=lambda: [0, 0])
    results: dict = field(default_factory=dict)


class Views(RuleBasedStateMachine):
    @initialize(batch_size=st.integers(1, 3), every=st.sampled_from([0, 0.5]), failures=st.booleans())
    def start(self, batch_size, every, failures):
        importer = SimpleNamespace(memory=SimpleNamespace(kind="memfd"), canvas=Canvas(8, 8), attach=lambda fd, _: fd)
        self.stages = [
            Stage(each, importer, Scheduler(batch_size, 2, 0), Requests()) for each in (Detector(), Classifier())
        ]
        plain = Analysis.of(self.stages[0], FilterSettings())
        secondary = Secondary(self.stages[1], SecondarySettings(model="m", every=every), None)
        analysis = Analysis(plain.stage, plain.settings, plain.filter, (secondary,))
        self.every, self.failures, self.now, self.numbers, self.decoders = every, failures, 0.0, count(), {}
        self.pipeline = Pipeline(channels := Channels(lambda _: None), Assignment(channels), self)
        self.pipeline.configure(Loaded(Configuration(None), analysis, {}, self.stages))
        self.join("camera")
        self.join("file")

    def join(self, name):
        self.decoders[name] = decoder = Decoder(name == "camera")
        hello = Hello(protocol.VERSION, name, decoder.live, ("memfd",), cuts_views=True)
        decoder.connection = self.pipeline.join(hello, lambda free: [decoder.lent.pop(slot) for slot in free.slots])
        decoder.connection.cascade.send = decoder.cuts.append

    def is_watched(self, channel):
        return False

    def deliver(self, frames, then):
        for frame in frames:
            decoder, number, result = self.decoders[frame.connection.channel.name], frame.ready.frame, frame.result
            assert frame.connection is decoder.connection
            assert number > max(decoder.results, default=-1), "results are in order"
            decoder.results[number] = result
            if result is None:
                assert self.failures
                continue
            boxes, states = result.detections.boxes.tolist(), result.detections.class_ids.tolist()
            assert [state for _, state in sorted(zip(boxes, states, strict=True))] == decoder.states[number]
            assert len(result.answers) + result.unanswered == 2
            assert decoder.live or not result.unanswered, "a file loses no answer"
            for index, crop in result.answers:
                assert (crop.region.x, crop.state, crop.decoder) == (boxes[index][0], states[index], decoder)
                assert crop.number == number or frame.ready.reused or abs(number - crop.number) / 10 < self.every
        then()

    @rule(
        name=st.sampled_from(["camera", "file"]), changes=st.lists(st.sets(st.integers(0, 1)), min_size=1, max_size=8)
    )
    def send(self, name, changes):
        decoder = self.decoders[name]
        for changed in changes:
            slot = min(set(range(len(decoder.lent) + 1)) - decoder.lent.keys())
            if slot >= min(decoder.connection.budget, max_kept(800, 400, decoder.live)):
                return
            changed = changed if decoder.states else {0, 1}
            decoder.present = [state + (tile in changed) for tile, state in enumerate(decoder.present)]
            decoder.lent[slot] = number = next(self.numbers)
            decoder.states[number] = decoder.present
            if (None, slot) not in decoder.slots:
                decoder.slots[None, slot] = SimpleNamespace(region=WHOLE, state=0)
                decoder.connection.announce(Announce(0, slot, None), decoder.slots[None, slot])
            views = {"kept": number, "tiles": TILES, "unchanged": list({0, 1} - changed) or UNSET} if changed else {}
            ready = Ready(0, slot, "", number, number / 10, 0, 800, 400, CANVAS, reused=not changed, **views)
            self.pipeline.accept(decoder.connection, ready, self.now)

    @rule(name=st.sampled_from(["camera", "file"]), pick=picks)
    def cut(self, name, pick):
        if not (decoder := self.decoders[name]).cuts:
            return
        cut, pieces = decoder.cuts.popleft(), []
        for order in cut.orders:
            if order.picture not in decoder.lent.values() or (self.failures and pick > 90):
                assert decoder.live or self.failures, "a file's picture is kept until its views are cut"
                pieces.append(Piece(order.slot))
                continue
            if (cut.stage, order.slot) not in decoder.slots:
                decoder.slots[cut.stage, order.slot] = buffer = SimpleNamespace(decoder=decoder)
                decoder.connection.cascade.announce(Announce(cut.stage, order.slot, None), buffer)
            buffer = decoder.slots[cut.stage, order.slot]
            buffer.number, buffer.region = order.picture, order.region
            buffer.state = decoder.states[order.picture][order.region.x >= 400]
            pieces.append(Piece(order.slot, CANVAS))
        self.pipeline.accept_views(decoder.connection, Pieces(cut.stage, pieces), self.now)
        self.pipeline.dispatch(self.now)

    @rule(index=st.integers(0, 1), pick=picks)
    def complete(self, index, pick):
        if (requests := self.stages[index].requests).running:
            batch = requests.running.popleft()
            batch.outputs, batch.ended = [SimpleNamespace(**vars(item.buffer)) for item in batch.frames], self.now
            batch.error = "the device failed" if self.failures and pick > 90 else None
            requests.ended.append(batch)
            self.pipeline.collect(self.stages[index])
            self.pipeline.dispatch(self.now)

    @rule(steps=st.integers(1, 6), with_secondary=st.booleans())
    def work(self, steps, with_secondary):
        for _ in range(steps):
            for name in self.decoders:
                self.cut(name, 0)
            for index in range(1 + with_secondary):
                self.complete(index, 0)

    @rule()
    def wait(self):
        self.now += 0.6
        self.pipeline.give_up_late_crops(self.now)
        self.pipeline.dispatch(self.now)

    @precondition(lambda self: self.failures)
    @rule(name=st.sampled_from(["camera", "file"]))
    def cheat_and_restart(self, name):
        connection = self.decoders[name].connection
        with pytest.raises(ProtocolError):
            self.pipeline.accept_views(connection, Pieces(1, [Piece(999, CANVAS)]), self.now)
        self.pipeline.leave(connection, "")
        self.join(name)

    def teardown(self):
        if not hasattr(self, "pipeline"):
            return
        self.work(150, with_secondary=True)
        for decoder in self.decoders.values():
            assert not decoder.lent, "every slot comes back"
            assert decoder.live or decoder.results.keys() == decoder.states.keys(), "a file loses no frame"
            assert all(len(lane._spare) == lane.budget for lane in decoder.connection.cascade.lanes)
            assert decoder.connection.queue.in_flight == 0


@pytest.fixture(autouse=True)
def stand_in_classifier(monkeypatch):
    monkeypatch.setattr(outputs, "Classifier", Classifier)


TestViews = Views.TestCase
TestViews.settings = settings(max_examples=100, stateful_step_count=40)


def test_a_camera_whose_crops_are_never_answered_loses_no_frame():
    machine = Views()
    machine.start(batch_size=1, every=0, failures=False)
    for _ in range(100):
        machine.send("camera", [{0, 1}])
        machine.work(4, with_secondary=False)
    camera = machine.decoders["camera"]
    assert len(camera.states) == 100
    assert list(camera.results) == list(range(100 - len(camera.lent)))
    machine.wait()
    machine.wait()
    assert [result.unanswered for result in camera.results.values()] == [2] * 100


def test_a_tile_that_changed_in_a_frame_that_failed_is_inferred_for_the_next():
    machine = Views()
    machine.start(batch_size=1, every=0, failures=True)
    for changed, fails in (({0, 1}, False), ({0}, True), ({1}, False)):
        machine.send("file", [changed])
        machine.complete(0, 99 * fails)
        machine.work(6, with_secondary=True)
    first, failed, last = machine.decoders["file"].results.values()
    assert (first.detections.class_ids.tolist(), failed, last.detections.class_ids.tolist()) == ([1, 1], None, [2, 2])


def test_a_secondary_model_that_can_do_a_quarter_of_the_crops_does_none_in_vain():
    machine = Views()
    machine.start(batch_size=1, every=0, failures=False)
    for frame in range(200):
        machine.send("camera", [{0, 1}])
        machine.work(4, with_secondary=False)
        if frame % 2:
            machine.complete(1, 0)
    assert sum(len(result.answers) for result in machine.decoders["camera"].results.values()) >= 90
