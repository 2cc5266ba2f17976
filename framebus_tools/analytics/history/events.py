"""Writes events, and keeps the table of open visits in step with them."""

import json
import math
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from framebus_tools.analytics.history.schema import Key, add_to_totals

Event = Mapping[str, Any]
"""The body of an `event/` message."""

_OPTIONAL = dict.fromkeys(("direction", "pts", "recorded", "dwell", "reason", "snapshot"))
_INSERT = """INSERT INTO events VALUES (
    :id, :channel, :name, :type, :direction, coalesce(:direction, :type), :label, coalesce(:recorded, :time), :track_id,
    :box, :epoch, :frame, :pts, :time, :recorded, :dwell, :reason, :snapshot, :entered, :gone,
    :stretch, :stored, :attributes)"""
_VISIT = "INSERT OR REPLACE INTO visits VALUES (:stretch, :name, :track_id, :label, :box, :pts, :entered, :attributes)"
_ITS_VISIT = "WHERE stretch = :stretch AND name = :name AND track_id = :track_id"


def key_of(event: Event) -> Key:
    return event["name"], event.get("direction") or event["type"], event["label"]


def count_events(database: sqlite3.Connection, channel: str, events: Sequence[Event]) -> None:
    add_to_totals(database, channel, Counter(map(key_of, events)))


def keep_events(database: sqlite3.Connection, stretch: int, channel: str, events: Sequence[Event]) -> None:
    shared = {"channel": channel, "stretch": stretch, "stored": time.time(), "entered": None, "gone": None}
    for event in events:
        row = {**_OPTIONAL, **event, **shared, "box": json.dumps(event["box"])}
        row["attributes"] = msgspec.json.encode(event["attributes"]).decode() if "attributes" in event else None
        if row["type"] == "enter":
            row["entered"] = row["time"]
            database.execute(_VISIT, row)
        elif row["type"] != "cross":
            (row["entered"],) = database.execute(f"SELECT max(entered) FROM visits {_ITS_VISIT}", row).fetchone()
        if row["type"] == "dwell":
            database.execute(f"UPDATE visits SET attributes = :attributes {_ITS_VISIT}", row)
        elif row["type"] == "exit":
            at = row["time"] if row["recorded"] is None else row["recorded"]
            was_outside = row["reason"] == "left" and row["entered"] != row["time"]
            row["gone"] = at if was_outside else math.nextafter(row.get("last_seen", at), math.inf)
            database.execute(f"DELETE FROM visits {_ITS_VISIT}", row)
        database.execute(_INSERT, row)


def close_visits(database: sqlite3.Connection) -> list[tuple[str, dict[str, Any]]]:
    """Stores an exit for each open visit, in the last frame that its stretch is known to have had."""
    exits = []
    for stretch, channel, name, track_id, label, box, first_pts, entered, attributes, *last_frame in database.execute(
        """SELECT stretch, channel, name, track_id, label, box, visits.pts, entered, attributes,
                  epoch, time, frame, stretches.pts, recorded
           FROM visits JOIN stretches ON id = stretch ORDER BY stretch, entered"""
    ).fetchall():
        epoch, moment, frame, pts, recorded = last_frame
        dwell = moment - entered if None in (pts, first_pts) else pts - first_pts
        body = {"id": secrets.token_hex(8), "type": "exit", "name": name, "track_id": track_id, "label": label}
        body |= {"box": json.loads(box), "epoch": epoch, "frame": frame, "pts": pts, "time": moment}
        body |= {} if recorded is None else {"recorded": recorded}
        body |= {"dwell": round(max(0.0, dwell), 3), "reason": "stopped"}
        body |= {} if attributes is None else {"attributes": json.loads(attributes)}
        count_events(database, channel, [body])
        keep_events(database, stretch, channel, [body])
        exits.append((channel, body))
    return exits
