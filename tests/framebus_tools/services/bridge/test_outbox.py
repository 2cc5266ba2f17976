"""What is sent first, and how much at a time."""

from collections import deque

import pytest

from framebus_tools.services.bridge.outbox import MAX_QUEUED_EVENTS, TRIGGER_SECONDS, Kind, Outbox, Publication


def topics(outbox, now=0.0):
    return [each.topic for each in outbox.take(now)]


def test_events_go_first_then_availabilities_other_retained_values_and_frames():
    outbox = Outbox()
    outbox.put(Publication(Kind.FRAME, "det", b"1"))
    outbox.retain({"a/status": b"1", "b/availability": b"1"})
    outbox.put(Publication(Kind.EVENT, "event", b"1"))
    assert topics(outbox) == ["event", "b/availability", "a/status", "det"]


def test_unconfirmed_frames_hold_back_only_frames():
    outbox = Outbox()
    for _ in range(2):
        outbox.put(Publication(Kind.FRAME, "det", bytes(100_000)))
    assert topics(outbox) == ["det"]
    outbox.retain({"status": b"1"})
    outbox.put(Publication(Kind.EVENT, "event", b"1"))
    assert topics(outbox) == ["event", "status"]


def test_after_a_reconnect_an_event_is_sent_again_but_a_trigger_never_twice_or_late():
    outbox = Outbox()
    for kind, topic in (Kind.EVENT, "event 1"), (Kind.TRIGGER, "unconfirmed"), (Kind.EVENT, "event 2"):
        outbox.put(Publication(kind, topic, b"", queued=TRIGGER_SECONDS))
    outbox.take(TRIGGER_SECONDS)
    for kind, topic, queued in (Kind.TRIGGER, "late", 0), (Kind.EVENT, "event 3", 0), (Kind.TRIGGER, "fresh", 2):
        outbox.put(Publication(kind, topic, b"", queued))
    outbox.reset()
    assert topics(outbox, TRIGGER_SECONDS + 1) == ["event 1", "event 2", "event 3", "fresh"]


def test_the_oldest_events_are_kept_up_to_the_limit_and_the_loss_is_logged_once(caplog):
    outbox, sent = Outbox(), []
    for number in range(MAX_QUEUED_EVENTS + 5):
        for kind in Kind.EVENT, Kind.TRIGGER:
            outbox.put(Publication(kind, str(number), b""))
    while taken := outbox.take(TRIGGER_SECONDS):
        outbox.confirm(taken, TRIGGER_SECONDS)
        sent += [int(each.topic) for each in taken]
    assert (sent, caplog.text.count("newer ones are lost")) == (list(range(MAX_QUEUED_EVENTS)), 1)


@pytest.mark.parametrize(("bytes_a_second", "round_trip"), [(30e3, 0.02), (100e3, 0.3), (1e6, 0.3)])
def test_a_flood_of_frames_fills_a_link_without_queueing_on_it(bytes_a_second, round_trip):
    outbox, link, free_at, waits, sent = Outbox(), deque(), 0.0, [], 0
    for step in range(1200):
        now = step / 40
        while link and link[0][0] <= now:
            at, publication = link.popleft()
            outbox.confirm([publication], at)
        for _ in range(int(bytes_a_second / 20_000) + 1):
            outbox.put(Publication(Kind.FRAME, "det", bytes(997)))
        for publication in outbox.take(now):
            free_at = max(free_at, now) + publication.size / bytes_a_second
            link.append((free_at + round_trip, publication))
            sent += publication.size * (now >= 10)
        waits += [free_at - now] * (now >= 10)
    assert max(waits) < 0.4
    assert sent > 0.8 * 20 * bytes_a_second
