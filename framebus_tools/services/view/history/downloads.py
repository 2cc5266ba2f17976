"""The history page's CSV files. Each is made whole before it is sent, so that a failure cannot cut it short."""

import csv
import io
import sqlite3
from collections.abc import Iterator
from functools import cache

import msgspec

from framebus_tools.analytics.history.listing import Listing
from framebus_tools.analytics.report.clock import Clock
from framebus_tools.analytics.report.counting import make_report
from framebus_tools.analytics.report.formats import as_csv
from framebus_tools.analytics.report.periods import Question, TooLarge
from framebus_tools.analytics.spreadsheet import as_text
from framebus_tools.services.view.history.content import TOO_LARGE
from framebus_tools.services.view.history.query import BadQuery

MAX_EVENTS = 1_000_000  # a spreadsheet drops the rows after 1,048,576
_ENCODING = "utf-8-sig"  # Excel needs the byte order mark
_PLAIN = ("type", "direction", "track_id", "dwell", "reason", "snapshot", "id")  # users cannot choose how these begin
_COLUMNS = ("channel", "name", "label", *_PLAIN, "attributes")


def events_csv(database: sqlite3.Connection, question: Question) -> bytes:
    listing = Listing(database, question.selection, question.since, question.until)
    if (count := listing.count()) > MAX_EVENTS:
        raise BadQuery(f"{count:,} events pass the limit of {MAX_EVENTS:,}: choose a shorter time, or one camera")
    with io.TextIOWrapper(file := io.BytesIO(), _ENCODING, newline="") as text:
        writer = csv.writer(text)
        writer.writerow(("local_time", "time", *_COLUMNS))
        writer.writerows(_rows(listing, question.clock))
        text.flush()
        return file.getvalue()


def counts_csv(database: sqlite3.Connection, question: Question) -> bytes:
    try:
        return as_csv(make_report(database, question)).encode(_ENCODING)
    except TooLarge:
        raise BadQuery(TOO_LARGE) from None


def _rows(listing: Listing, clock: Clock) -> Iterator[tuple[object, ...]]:
    """A spreadsheet takes the first time for a date. The second tells the two passes of a repeated hour apart."""
    name_cell = cache(as_text)
    for at, _, channel, name, label, *plain, attributes in listing.rows(_COLUMNS):
        exact = clock.local(at).isoformat(timespec="milliseconds")
        names = name_cell(channel), name_cell(name), name_cell(label)
        yield exact[:19].replace("T", " "), exact, *names, *plain, attributes and _attributes_cell(attributes)


def _attributes_cell(stored: str) -> str:
    return as_text("; ".join(f"{name}: {each['label']}" for name, each in msgspec.json.decode(stored).items()))
