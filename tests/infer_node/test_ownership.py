"""The six rules of docs/architecture.md, over random joins, deaths, completions, failures and model swaps.

The pipeline, stages, schedulers, connections and request pools are real. The device and the decoders are stand-ins.
"""

import select
import threading
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from types import MappingProxyType, SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from common.bus import protocol
from common.bus.protocol import Announce, Hello, Ready
from common.errors import ProtocolError
from common.geometry import Canvas, Rect
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import Channels
from infer_node.configuration import Configuration
from infer_node.pipeline import Pipeline
from infer_node.settings import FilterSettings
from infer_node.stage.loader import Loaded
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import Scheduler
from infer_node.stage.stage import Analysis, Stage
from tests.support.detections import detections

WAIT = 10
picks = st.integers(0, 99)


@dataclass(eq=False)
class Surface:
    requests: list
    pixels: object = None
    closed: bool = False

    def close(self):
        assert not self.closed
        assert not any(self in request.bound for request in self.requests), "rule 3: freed while a request has it"
        self.closed = True


class Importer:
    memory, canvas = SimpleNamespace(kind="memfd"), Canvas(8, 8)

    def attach(self, fd, layout):
        return fd


class Detector:
    """It finds one object, whose class is the number that the picture holds."""

    name, labels = "model", MappingProxyType({})

    def detect(self, outputs, filters):
        return [detections([number, 1, 0, 0, 1, 1]) for number in outputs]


class Request:
    def __init__(self, running):
        self.bound, self.failures, self.attempts = [], 0, 0
        self.done, self._running = threading.Event(), running

    def start(self, buffers):
        assert not any(surface.closed for surface in buffers), "rule 3: a freed buffer was used"
        self.bound, self.attempts = list(buffers), self.attempts + 1
        if self not in self._running:
            self.attempts = 1
            self.done.clear()
            self._running.append(self)

    def wait(self):
        self.done.wait()
        if self.attempts <= self.failures:
            raise RuntimeError("the device failed")
        return [surface.pixels for surface in self.bound]

    def forget(self):
        assert self not in self._running
        self.bound = []


@dataclass(eq=False)
class Decoder:
    name: str
    live: bool
    connection: object = None
    pool: int = 0
    surfaces: list = field(default_factory=list)
    lent: dict = field(default_factory=dict)
    sent: list = field(default_factory=list)


class Ownership(RuleBasedStateMachine):
    @initialize(batch_size=st.integers(1, 4), requests=st.integers(1, 3))
    def start(self, batch_size, requests):
        self.batch_size, self.request_count, self.now, self.numbers = batch_size, requests, 0, count()
        self.backlog, self.decoders, self.surfaces, self.requests = deque(), [], [], []
        self.running = {}  # each stage's requests, in the order in which they started
        self.delivered, self.out, self.last = set(), set(), {}
        channels = Channels(lambda _: None)
        self.pipeline = Pipeline(channels, Assignment(channels), self)
        self.configured = dict.fromkeys("abcd", self.new_stage())
        self.edit(name="a", other=None)

    def new_stage(self):
        running = deque()
        self.requests += [Request(running) for _ in range(self.request_count)]
        pool = RequestPool(self.requests[-self.request_count :])
        stage = Stage(Detector(), Importer(), Scheduler(self.batch_size, self.request_count, WAIT), pool)
        pool.submit, self.running[stage] = partial(self.submit, stage, pool.submit), running
        return stage

    def queues_of(self, stage):
        return [decoder.connection.queue for decoder in self.decoders if decoder.connection.stage is stage]

    def submit(self, stage, submit, frames):
        assert 0 < len(frames) <= self.batch_size
        assert all(frame.connection.stage is stage for frame in frames)
        shares = Counter(frame.connection.queue for frame in frames)
        for queue in self.queues_of(stage):
            if queue.available:
                assert len(frames) == self.batch_size, "rule 5: a batch left short while frames waited"
                assert shares[queue] >= max(shares.values()) - 1, "rule 5: a channel lost its turn"
        submit(frames)

    def is_watched(self, channel):
        return False

    def deliver(self, frames, then):
        numbers = [frame.ready.frame for frame in frames]
        seen = [frame.result.detections.class_ids[0] for frame in frames if frame.result is not None]
        assert seen in ([], numbers), "rule 1: a slot was written while the node had it"
        for frame, number in zip(frames, numbers, strict=True):
            assert number > self.last.get(frame.connection.channel.name, -1), "rule 6"
            self.last[frame.connection.channel.name] = number
        self.delivered.update(numbers)
        self.backlog.append((numbers, then))

    def freed(self, decoder, free):
        assert decoder in self.decoders
        assert free.pool == decoder.pool
        for slot in free.slots:
            number = decoder.lent.pop(slot)  # rule 1: only what was lent, and once
            displaced = decoder.live and number not in self.delivered
            assert number in self.out or displaced, "rule 1: freed before its result was out"

    def pick(self, pick):
        return self.decoders[pick % len(self.decoders)]

    @rule(name=st.sampled_from("abcd"), live=st.booleans())
    def join(self, name, live):
        decoder, hello = Decoder(name, live), Hello(protocol.VERSION, name, live, ("memfd",))
        if any(other.name == name for other in self.decoders):
            with pytest.raises(ProtocolError):
                self.pipeline.join(hello, None)
            return
        decoder.connection = self.pipeline.join(hello, lambda free: self.freed(decoder, free))
        self.decoders.append(decoder)

    @precondition(lambda self: self.decoders)
    @rule(pick=picks, frames=st.integers(1, 8))
    def send(self, pick, frames):
        decoder = self.pick(pick)
        for _ in range(frames):
            slot = min(set(range(len(decoder.surfaces) + 1)) - decoder.lent.keys())
            if slot >= decoder.connection.queue.budget:
                assert not decoder.live, "rule 2: a live channel has no slot to write to"
                return
            if slot == len(decoder.surfaces):
                decoder.surfaces.append(Surface(self.requests))
                self.surfaces.append(decoder.surfaces[-1])
                decoder.connection.announce(Announce(decoder.pool, slot, None), decoder.surfaces[-1])
            decoder.surfaces[slot].pixels = decoder.lent[slot] = number = next(self.numbers)
            decoder.sent.append(number)
            self.lend(decoder, decoder.pool, slot, number)

    def lend(self, decoder, pool, slot, number=-1):
        self.pipeline.accept(
            decoder.connection, Ready(pool, slot, "", number, None, 0, 8, 8, Rect(0, 0, 8, 8)), self.now
        )

    @precondition(lambda self: self.decoders)
    @rule(pick=picks)
    def renew_and_send_a_straggler(self, pick):
        if not (decoder := self.pick(pick)).lent:
            decoder.pool, decoder.surfaces = decoder.pool + 1, []
            self.send(pick, 1)
            self.lend(decoder, decoder.pool - 1, 0)

    @precondition(lambda self: self.decoders)
    @rule(pick=picks, cheat=st.booleans())
    def die(self, pick, cheat):
        decoder = self.pick(pick)
        if cheat:  # rule 4
            with pytest.raises(ProtocolError):
                self.lend(decoder, decoder.pool, next(iter(decoder.lent), len(decoder.surfaces)))
        self.decoders.remove(decoder)
        self.pipeline.leave(decoder.connection, "")

    @rule(name=st.sampled_from("abcd"), other=st.sampled_from(["a", "b", "new"]))
    def edit(self, name, other):
        """Give a channel another's model, or a new one."""
        if other:
            self.configured[name] = self.configured.get(other) or self.new_stage()
        analyses = {name: Analysis.of(stage, FilterSettings()) for name, stage in self.configured.items()}
        self.pipeline.configure(
            Loaded(Configuration(None), None, analyses, list(dict.fromkeys(self.configured.values())))
        )
        self.pipeline.close_unused_stages()
        in_use = {*self.configured.values(), *(decoder.connection.stage for decoder in self.decoders)}
        assert set(self.pipeline.stages) == in_use | set(self.busy_stages())

    @precondition(lambda self: self.decoders)
    @rule(pick=picks)
    def reconfigure(self, pick):
        if (decoder := self.pick(pick)).lent:  # rule 4
            with pytest.raises(ProtocolError):
                self.pipeline.reconfigure(decoder.connection)
            return
        self.pipeline.reconfigure(decoder.connection)
        decoder.pool, decoder.surfaces = decoder.pool + 1, []
        assert decoder.connection.stage is self.configured[decoder.name]

    def busy_stages(self):
        return [stage for stage, running in self.running.items() if running]

    @precondition(lambda self: self.busy_stages())
    @rule(pick=picks, failures=st.sampled_from([0, 0, 1, 2]))
    def complete(self, pick, failures):
        stage = self.busy_stages()[pick // 10 % len(self.busy_stages())]
        running = self.running[stage]
        request = running[pick % len(running)]
        if not request.done.is_set():
            request.failures = failures
            request.done.set()
        due = len(list(takewhile(lambda request: request.done.is_set(), running)))
        while len(stage.requests._finished) < due:
            select.select([], [], [], 1e-4)
        for _ in range(due):
            request = running.popleft()
            assert request.attempts == min(2, request.failures + 1), "a failed batch is retried once"
        self.pipeline.collect(stage)
        self.pipeline.dispatch(self.now)

    @rule()
    def read_results(self):
        while self.backlog:
            numbers, then = self.backlog.popleft()
            self.out.update(numbers)
            then()
        self.pipeline.dispatch(self.now)

    @rule(seconds=st.integers(1, WAIT))
    def wait(self, seconds):
        self.now += seconds
        self.pipeline.dispatch(self.now)

    @invariant()
    def nothing_waits_past_its_deadline_while_a_request_is_free(self):
        for stage in self.pipeline.stages:
            queues = [queue for queue in self.queues_of(stage) if queue.available]
            if len(self.running[stage]) < stage.scheduler.allowed:
                assert sum(queue.available for queue in queues) < self.batch_size, "rule 5"
                assert all(self.now < queue.deadlines[0] <= self.now + WAIT for queue in queues), "rule 5"

    def teardown(self):
        if not hasattr(self, "pipeline"):
            return
        try:
            for _ in range(200):
                self.wait(WAIT)
                if self.busy_stages():
                    self.complete(0, 0)
                self.read_results()
            for decoder in list(self.decoders):
                assert not decoder.lent, "rule 1: a slot never came back"
                assert self.out.issuperset(decoder.sent[-1:] if decoder.live else decoder.sent), (
                    "rule 2: a frame was lost"
                )
                self.die(0, cheat=False)
            assert all(surface.closed for surface in self.surfaces), "rule 3: a buffer leaked"
            self.edit(name="a", other=None)
        finally:
            for request in self.requests:
                request.done.set()
            for running in self.running.values():
                running.clear()
            self.pipeline.__exit__()


TestOwnership = Ownership.TestCase
TestOwnership.settings = settings(max_examples=200, stateful_step_count=60)
