"""What users stored with the release opens whole."""

import json
import os
import shutil
from dataclasses import asdict

import pytest

from framebus import Count, Event
from framebus_tools.site.reading import read_site
from framebus_tools.site.rules import read_rules
from tests.support.media import RELEASED
from tests.support.processes import wait_for

ENCODINGS = ["utf-8", "utf-8-bom", "utf-16-le", "utf-16-be", "windows-1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_site_means_what_it_meant(encoding, tmp_path):
    path = str(shutil.copy(RELEASED / f"sites/{encoding}.yaml", tmp_path))
    site = read_site(path)
    site.require_sound()
    released = json.loads((RELEASED / "sites/meaning.json").read_text().replace("{folder}", str(tmp_path)))
    meaning = {
        "options": site.options,
        "cameras": {
            name: {"source": c.source, **c.defaults, **c.own, **site.analysis_options[name]}
            for name, c in site.cameras.items()
        },
        "shapes": {
            name: asdict(rules.shapes)
            for name, rules in read_rules(path, {}).cameras.items()
            if name in released["shapes"]
        },
    }
    assert json.loads(json.dumps(meaning)) == released


def test_a_results_folder_is_resumed(analyse, clip, tmp_path):
    for name in ("gate.mp4", "squares.xml", "squares.bin"):
        shutil.copy(RELEASED / name, tmp_path)
    manifest = shutil.copytree(RELEASED / "results", tmp_path / "results") / "manifest.json"
    manifest.write_text(manifest.read_text().replace("{folder}", str(tmp_path)))
    (entry,) = json.loads(manifest.read_text())["inputs"]
    os.utime(tmp_path / "gate.mp4", ns=(entry["modified_ns"],) * 2)

    options = "-m", "squares.xml", "--fps", 5, "--output-dir", "results", "--resume"
    assert {result["channel"] for result in analyse("-i", "gate.mp4", "-i", clip(), *options).results} == {"1"}
    assert json.loads(manifest.read_text())["inputs"][0] == entry
    assert (tmp_path / "results/gate.mp4.jsonl").read_bytes() == (RELEASED / "results/gate.mp4.jsonl").read_bytes()


def test_a_recording_replays_whole_and_totals_go_on_from_where_they_were(start, listen, bus, tmp_path):
    pytest.importorskip("scipy")
    (path,) = (RELEASED / "recording").iterdir()
    recorded = [json.loads(line) for line in path.read_text().splitlines()]
    replayed = listen(["det", "status", "event", "count"])
    start("replay", path.parent, "--publish", replayed.endpoint, "--wait-for-subscriber", "--speed", 20).wait()
    wait_for(lambda: len(replayed.frames + replayed.statuses + replayed.others) == len(recorded))
    assert [frame["objects"] for frame in replayed.frames] == [
        line["objects"] for line in recorded if "objects" in line
    ]
    assert [event.id for event in replayed.of(Event)] == [line["id"] for line in recorded if "id" in line]

    shutil.copytree(RELEASED / "state", tmp_path / "state")
    shapes = "zones: {right: [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}, lines: {door: [[0.5, 0], [0.5, 0.8]]}"
    (tmp_path / "site.yaml").write_text(f"cameras: {{gate: {{source: gate.mp4, {shapes}}}}}")
    (tmp_path / "status.jsonl").write_text(json.dumps(next(line for line in recorded if "state" in line)) + "\n")
    source, tracked = f"ipc://{bus}/in", listen(["count"])
    start("replay", "status.jsonl", "--publish", source, "--loop")
    start("track", source, "--publish", tracked.endpoint, "-c", "site.yaml", "--state", "state")
    count, last = wait_for(lambda: tracked.of(Count), 60)[0], replayed.of(Count)[-1]
    assert (count.zones, count.lines) == (last.zones, last.lines)
    assert count.lines["door"]["out"] == 1
