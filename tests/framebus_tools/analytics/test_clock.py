"""Hours, days and typed times in the user's time zone."""

import time
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UsageError
from framebus_tools.analytics.report.clock import Clock
from tests.support.history import unix


@pytest.fixture(params=["named", "the machine's"])
def clock_of(request):
    with pytest.MonkeyPatch.context() as patch:

        def make(zone):
            patch.setenv("TZ", zone if request.param != "named" else "Asia/Tokyo")
            time.tzset()
            return Clock.named(zone if request.param == "named" else None)

        yield make
    time.tzset()


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("Europe/Berlin", "2025-03-30", "00:00:00+01:00", 23),
        ("Europe/Berlin", "2025-10-26", "00:00:00+02:00", 25),
        ("Asia/Kathmandu", "2025-10-26", "00:00:00+05:45", 24),
        ("America/St_Johns", "2025-11-02", "00:00:00-02:30", 25),
        ("Australia/Lord_Howe", "2025-04-06", "00:00:00+11:00", 24.5),
        ("America/Santiago", "2025-09-07", "01:00:00-03:00", 23),  # it has no midnight
        ("America/Santiago", "2025-04-05", "00:00:00-03:00", 25),  # its last hour comes twice
        ("America/Havana", "2025-11-02", "00:00:00-04:00", 25),  # its first hour comes twice
    ],
)
def test_a_day_is_as_long_as_the_clocks_make_it(clock_of, zone, day, start, hours):
    clock = clock_of(zone)
    first, second = islice(clock.starts("day", clock.parse(f"{day}T15:07", "--since")), 2)
    assert (clock.text(first), (second - first) / 3600) == (f"{day}T{start}", hours)
    assert clock.parse(day, "--since") == first


@pytest.mark.parametrize(
    ("zone", "since", "starts"),
    [
        ("Europe/Berlin", "2025-03-30T01:10", "01:00+01:00 03:00+02:00 04:00+02:00"),
        ("Europe/Berlin", "2025-10-26T01:59", "01:00+02:00 02:00+02:00 02:00+01:00 03:00+01:00"),
        ("Asia/Kolkata", "2025-10-26T01:00", "01:00+05:30 02:00+05:30"),
        ("Australia/Lord_Howe", "2025-04-06T01:00", "01:00+11:00 01:30+10:30 02:00+10:30"),
        ("Australia/Lord_Howe", "2025-10-05T01:00", "01:00+10:30 02:30+11:00 03:00+11:00"),
    ],
)
def test_hours_follow_the_clocks(clock_of, zone, since, starts):
    clock = clock_of(zone)
    found = islice(clock.starts("hour", clock.parse(since, "--since")), len(starts.split()))
    assert [clock.local(start).isoformat(timespec="minutes")[11:] for start in found] == starts.split()


@given(st.timezone_keys(allow_prefix=False), st.integers(1_350_000_000, 2_000_000_000))
def test_every_zones_days_follow_each_other_and_begin_at_their_first_second(zone, since):
    clock = Clock.named(zone)
    starts = list(islice(clock.starts("day", since), 200))
    assert starts[0] <= since < starts[1]
    for start, end in pairwise(starts):
        assert clock.local(start - 1).date() < clock.local(start).date() == clock.local(end - 1).date()


@pytest.mark.parametrize(
    "text", ["2025-06-02T14:00", " 2025-06-02 14:00:00", "2025-06-02T12:00Z", "2025-06-02T07:00-05:00", "1748865600"]
)
def test_ways_to_write_a_time(text):
    assert Clock.named("Europe/Berlin").parse(text, "--since") == unix("2025-06-02T12:00Z")


def test_an_offset_is_a_zone():
    assert Clock.named("+05:30").text(0) == "1970-01-01T05:30:00+05:30"


def test_today_and_yesterday_are_the_zones_own(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: unix("2025-03-30T22:30Z"))
    clock = Clock.named("Europe/Berlin")
    days = [clock.text(clock.parse(word, "--since")) for word in ("yesterday", "Today")]
    assert days == ["2025-03-30T00:00:00+01:00", "2025-03-31T00:00:00+02:00"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2025-10-26T02:30", r"write 2025-10-26T02:30:00\+02:00 or 2025-10-26T02:30:00\+01:00"),
        ("2025-03-30T02:30", "skip or repeat"),
        ("01/02/2025", "--until must be a time such as"),
        ("2025-06-02+02:00", "--until must be a time such as"),
        ("", "--until must be a time such as"),
        ("0001-01-01", "years 1900 to 2999"),
    ],
)
def test_a_time_that_is_not_one_moment_is_refused(clock_of, text, message):
    with pytest.raises(UsageError, match=message):
        clock_of("Europe/Berlin").parse(text, "--until")


@pytest.mark.parametrize("name", ["Berlin", "Europe", "../UTC", "+02:07", "zone.tab"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(UsageError, match="--timezone must be a zone such as"):
        Clock.named(name)
