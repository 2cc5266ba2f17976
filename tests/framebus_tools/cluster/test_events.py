"""Which events count, and their way through the spool to a report."""

import json
from collections import Counter
from contextlib import closing

import msgpack
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UsageError
from framebus.checks import checked_message
from framebus_tools.analytics.report.clock import Clock
from framebus_tools.analytics.report.counting import make_report
from framebus_tools.analytics.report.formats import FORMATS
from framebus_tools.analytics.report.periods import Question
from framebus_tools.cluster.events.history import Copy
from framebus_tools.cluster.events.ledger import Ledger
from framebus_tools.cluster.events.spool import Unsent, open_spool
from framebus_tools.cluster.events.uploading import judged
from framebus_tools.cluster.records import Beginning, Lease, Span
from framebus_tools.site.shapes import Line, Rules

T = 1_800_000_000.0


def began(term, at):
    return Beginning(term, T + at, T + at)


MOVED = Lease("b", 2, (began(1, 0), began(2, 100)))
DOOR = Rules(lines={"door": Line(((0.5, 0.0), (0.5, 1.0)))})


def event(kind, at, term=1, track_id=1, **more):
    head = {"v": 1, "channel": "gate", "node": "n", "seq": 0, "term": term, "id": f"{kind}{at}-{term}-{track_id}"}
    what = {"type": kind, "name": "door" if kind == "cross" else "yard", "track_id": track_id, "label": "car"}
    frame = {"box": [0.0, 0.0, 1.0, 1.0], "epoch": f"e{term}", "frame": at, "pts": float(at), "time": T + at}
    return head | what | frame | ({"direction": "in"} if kind == "cross" else {}) | more


@pytest.fixture
def ledger(tmp_path):
    with open_spool(str(tmp_path), tmp_path, []) as spool:
        yield Ledger(spool, most=4)


def add(ledger, *events):
    for each in events:
        ledger.add_event("gate", each, msgpack.packb(each))


def sent(ledger, lease):
    return [each for _, each in judged(ledger.spool.oldest("gate"), lease) if isinstance(each, dict)]


@pytest.mark.parametrize(
    ("lease", "term", "at", "counts"),
    [
        (MOVED, 1, 99, True),
        (MOVED, 1, 100, False),
        (MOVED, 2, 99, False),
        (MOVED, 2, 100, True),
        (Lease("b", 2, (began(1, 0),)), 1, 99, None),  # its successor may have begun, and not said so yet
        (Lease("b", 2, (began(1, 0),)), 2, 99, None),
        (Lease("b", 2, (began(1, 0),), counted_until=T + 99), 1, 99, True),
        (Lease("b", 2, (began(1, 0),), counted_until=T + 99).beginning(T + 50, T + 100), 2, 99.5, False),
        (Lease("c", 3, (began(1, 0), began(3, 100))), 2, 99, False),  # it never began, so the first host's count
        (Lease("c", 3, first_term=1), 2, 99, False),  # and another such term may have seen the same
        (Lease("c", 3, (began(3, 100),), first_term=3), 2, 99, True),  # NATS has lost that term
        (Lease("c", 99, tuple(began(term, 100) for term in range(68, 100))), 2, 99, False),  # too long ago
        (Lease("b", 2, (began(1, 0),), counted_until=T + 99).beginning(T + 50, T + 100), 1, 99.5, False),
        (Lease("b", 2, (began(1, 0),), counted_until=T + 99).beginning(T + 50, T + 100), 1, 99, True),
        (Lease("b", 2, (began(1, 0),), counted_until=T + 86_400).beginning(T + 50, T + 50), 2, 52, True),
        (Lease(), 5, 0, True),
        (MOVED, None, 200, True),
    ],
)
def test_an_event_counts_from_its_terms_beginning_to_the_next(lease, term, at, counts):
    assert (lease.counts(term, T + at) if lease.is_decided(term, T + at) else None) is counts


@given(st.lists(st.tuples(st.floats(-5, 50), st.booleans()), max_size=20), st.floats(0, 500))
def test_no_two_terms_count_the_same_moment_whatever_the_hosts_clocks(changes, moment):
    lease, now, terms = Lease().claimed("a", T), T, []
    for step, begins in [*changes, (1, True)]:
        terms.append(lease.term)
        lease = lease.claimed("b", now := now + step)
        lease = lease.beginning(now, now) if begins else lease
    assert sorted(set(terms)) == terms
    has_begun = T + moment >= min(each.since for each in lease.begun)
    assert sum(lease.counts(term, T + moment) for term in [*terms, lease.term]) == has_begun


def test_of_two_claims_with_one_term_only_the_last_holds():
    first, last = Lease().claimed("a", T), Lease().claimed("b", T)
    assert (last.displaces(first), last.displaces(last)) == (True, False)


def test_a_visit_that_is_open_at_a_move_ends_there_and_a_later_one_is_left_out_whole(ledger):
    leaving = {"dwell": 140.0, "reason": "left"}
    add(ledger, event("enter", 10), event("dwell", 120, dwell=110.0), event("enter", 130, track_id=2))
    add(
        ledger,
        event("exit", 150, **leaving),
        event("exit", 160, track_id=2, **leaving),
        event("exit", 5, track_id=3, **leaving),
    )
    assert [
        (each["type"], each["time"] - T, each.get("dwell"), each.get("reason")) for each in sent(ledger, MOVED)
    ] == [
        ("enter", 10, None, None),
        ("exit", 100, 90, "stopped"),
    ]
    assert sent(ledger, Lease("b", 2, (began(1, 0),))) == []


def test_a_full_spool_keeps_the_oldest_and_watches_nothing_and_a_restart_finds_them(ledger, tmp_path, caplog):
    for at in range(8):
        ledger.watch({"channel": "gate", **event("cross", at)}, DOOR)
        add(ledger, event("cross", at))
    ledger.save_spans()
    assert [each["frame"] for each in sent(ledger, MOVED)] == [0, 1, 2, 3]
    span = msgspec.json.decode(ledger.spool.oldest("gate")[-1].payload, type=Span)
    assert (span.since, span.until) == (T, T + 3)
    assert caplog.text.count("newer ones are lost") == 1
    assert (Ledger(ledger.spool).waiting, Ledger(ledger.spool).due) == (4, {"gate"})


def test_counts_are_the_clusters_totals_and_what_has_not_reached_it(ledger):
    def crossings(term):
        count = ledger.with_totals("gate", term, {"zones": {}, "lines": {"door": {"in": 999}}})
        return count and count["lines"]["door"]["in"]

    add(ledger, event("cross", 1))
    assert crossings(1) is None
    rows = ledger.spool.oldest("gate")
    add(ledger, event("cross", 2))
    ledger.settle("gate", rows, Counter({("door", "in", "car"): 41}), 1)
    assert (crossings(1), crossings(2), ledger.waiting) == (42, None, 1)
    ledger.settle("gate", ledger.spool.oldest("gate"), Counter({("door", "in", "car"): 42}), None)
    assert crossings(1) == 42


def test_a_visit_of_a_killed_host_counts_as_over(ledger):
    add(ledger, event("enter", 1))
    ledger.settle("gate", [], Counter({("yard", "enter", "car"): 5, ("yard", "exit", "car"): 3}), 1)
    yard = ledger.with_totals("gate", 1, {"zones": {"yard": {"inside": 1}}, "lines": {}})["zones"]["yard"]
    assert (yard["enter"], yard["exit"], yard["inside"]) == (6, 5, 1)


@pytest.mark.parametrize(
    ("lease", "watched"),
    [(MOVED, (90, 100)), (Lease("c", 3, (began(0, 0), began(3, 500))), None), (Lease(), (90, 110))],
)
def test_time_is_watched_only_while_its_events_count(ledger, lease, watched):
    for at in (90, 110):
        ledger.watch({"channel": "gate", **event("cross", at)}, DOOR)
    ledger.save_spans()
    [(_, span)] = judged(ledger.spool.oldest("gate"), lease)
    assert (span and (span.since - T, span.until - T)) == watched


def test_hosts_that_share_a_machine_get_a_spool_each_but_cannot_share_a_state(ledger, tmp_path, caplog):
    with open_spool(None, tmp_path, "xy") as first, open_spool(None, tmp_path, "xy") as second:
        assert first.path != second.path
        second.add("gate", Unsent(b""))
    with open_spool(None, tmp_path, "yx") as again:
        assert (again.path, again.id) == (second.path, second.id)
        again.add("gate", Unsent(b""))
        assert again.oldest("gate")[-1].row > 10**15  # beyond any that a power cut has undone
    with open_spool(None, tmp_path, "z") as other:
        assert other.channels() == []
    assert f"unsent events wait in {second.path.parent}" in caplog.text
    with pytest.raises(UsageError, match="give each its own --state"), open_spool(str(tmp_path), tmp_path, "x"):
        pass


def report(copy):
    made = copy.read(lambda database: make_report(database, Question(Clock.named("UTC"), None, None, None, None)))
    return {row["direction"] or row["type"]: row for row in json.loads(FORMATS["json"](made))}


def fill(copy, *events):
    for each in events:
        copy.add_event(checked_message("event", each))


def span(term, since, until):
    return Span(
        "gate", ("yard",), ("door",), f"e{term}", term, T + since, T + until, T + since, T + until, until, until
    )


def test_a_dead_hosts_visit_ends_in_the_report_until_its_own_exit_comes():
    with closing(Copy()) as copy:
        copy.add_span("a", span(1, 0, 30))
        fill(copy, event("enter", 10), event("cross", 20), event("cross", 20))
        assert (report(copy)["exit"]["count"], report(copy)["in"]["count"]) == (0, 1)
        copy.add_span("b", span(2, 100, 200))
        fill(copy, event("enter", 101, term=2))
        leaving = report(copy)["exit"]
        assert [leaving[key] for key in ("count", "peak_inside", "median_dwell", "watched_seconds")] == [1, 1, 20, 130]
        fill(copy, event("exit", 100, dwell=90.0, reason="stopped"))
        copy.add_span("a", span(1, 0, 150))
        leaving = report(copy)["exit"]
        assert [leaving[key] for key in ("count", "peak_inside", "median_dwell", "watched_seconds")] == [1, 1, 90, 200]


def test_time_whose_events_the_stream_has_deleted_was_not_watched():
    with closing(Copy(whole_since=T + 60)) as copy:
        copy.add_span("old", span(0, -50, -10))
        copy.add_span("a", span(1, 0, 100))
        fill(copy, event("exit", 70, dwell=60.0, reason="left"), event("enter", 80, track_id=2))
        entries = report(copy)["enter"]
        assert [entries[key] for key in ("count", "peak_inside", "watched_seconds")] == [1, 1, 40]
