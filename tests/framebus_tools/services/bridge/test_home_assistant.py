"""The discovery configs and the snapshots. tests/home_assistant gives them to Home Assistant itself."""

import ast
import json
import re

import pytest

from framebus_tools.services.bridge.home_assistant import Discovery, ShapeNames
from framebus_tools.services.bridge.snapshots import MAX_BYTES, LatestSnapshots
from framebus_tools.services.bridge.topics import Topics
from tests.support.mqtt import Site, event
from tests.support.mqtt_simulation import message

NAMES = "yard", "Yard", "y ard", "y_ard", "y'a\"r\\d", "{{ 1/0 }}{% raw %}", "a/+/#", "ü", "門", "🚗", "%s"
CHANNELS = "a.b", "a_b", "a-b", "a-2eb", "A.b", ".", "availability"


def discovery(prefix="framebus"):
    return Discovery("home/assistant", Topics(prefix), "1", has_snapshots=True)


def test_any_names_give_legal_topics_and_distinct_ids():
    ids, devices = [], set()
    for each in discovery(), discovery("other"):
        for channel in CHANNELS:
            for topic, payload in each.configs(channel, ShapeNames(NAMES, NAMES)).items():
                assert re.fullmatch(r"home/assistant/\w+/[\w-]+/[\w-]+/config", topic, re.ASCII)
                assert each.channel_in(topic) == channel
                ids.append((config := json.loads(payload))["unique_id"])
                devices.update(config["device"]["identifiers"])
    assert (len(set(ids)), len(devices)) == (2 * len(CHANNELS) * (3 + 6 * len(NAMES)), 2 * len(CHANNELS))


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_only_a_string_in_a_template(name):
    """Jinja reads a string's escapes as Python does."""
    *_, config = map(json.loads, discovery().configs("gate", ShapeNames(lines=(name,))).values())
    literal = re.fullmatch(r"\{\{ value_json.lines.get\(('[\w \\-]+'), \{\}\)[^{}]+\}\}", config["value_template"])[1]
    assert (ast.literal_eval(literal), config["name"]) == (name, f"{name} out")


def test_the_latest_snapshot_is_read_from_the_folder_and_nothing_outside_it(tmp_path, caplog):
    (folder := tmp_path / "snapshots").mkdir()
    name = "2026010{}T000000.000Z_a_b_0123456789abcdef.jpg".format
    for day in 2, 1:
        (folder / name(day)).write_bytes(b"%d" % day)
    snapshots = LatestSnapshots(folder)
    snapshots.note(message("status", "a_b", Site({}).status("online")))
    assert list(snapshots.read()) == [("a_b", b"2")]

    for path, content in (folder / name(3), b"3"), (tmp_path / name(4), b"4"), (folder / name(5), bytes(MAX_BYTES + 1)):
        path.write_bytes(content)
    for file, expected in (name(3), [("a_b", b"3")]), (f"../{name(4)}", []), (name(5), []), (name(6), []):
        snapshots.note(message("event", "a_b", event("1", snapshot=file)))
        assert list(snapshots.read()) == expected
    assert caplog.text.count("cannot read") == 1
