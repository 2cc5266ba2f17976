import json
import time

import pytest

from framebus import Preview, Subscriber
from framebus_tools.services.replay import _paced
from tests.support.processes import connections, wait_for
from tests.support.stored import lines

HEADER = ("node", "seq", "received", "topic")


def content(messages):
    return [{key: value for key, value in message.items() if key not in HEADER} for message in messages]


def lines_in(folder):
    return [json.loads(line) for path in sorted(folder.glob("0*")) for line in path.read_text().split("\n")[:-1]]


def test_a_killed_recording_replays_whole_and_no_faster(node, decode, start, clip, listener, listen, tmp_path):
    infer, folder = node("--previews"), tmp_path / "recording"
    recorder = start("record", listener.endpoint, "-o", folder, "--rotate-mb", 0.02, "--previews")
    wait_for(lambda: connections(infer.pid) == 2)
    assert "another recorder" in start("record", listener.endpoint, "-o", folder).wait(2).log
    decode(clip(0, 50), "gate", "--live").wait()
    wait_for(lambda: any(line.get("state") == "ended" for line in lines_in(folder)))
    recorder.kill()
    recorded = [line for line in lines_in(folder) if line["topic"] == "det/gate/"]
    files = sorted(folder.iterdir())
    assert len(files) > 2
    with files[-1].open("a") as torn:
        torn.write('{"topic":"det/gate/","rec')

    out, began = listen(["det", "status", "preview"]), time.time()
    replay = start("replay", folder, "--publish", out.endpoint, "--wait-for-subscriber").wait()
    assert "last line was cut short" in replay.log
    out.wait_for_state("gate", "ended")
    assert content(out.frames) == content(listener.frames)
    assert len(out.frames) == 50
    assert all(
        a["received"] - began >= b["received"] - recorded[0]["received"]
        for a, b in zip(out.frames, recorded, strict=True)
    )
    assert {preview.jpeg[:2] for preview in out.of(Preview)} == {b"\xff\xd8"}


def test_only_the_newest_files_are_kept_and_strangers_are_left_alone(watch, start, clip, listener, tmp_path):
    (folder := tmp_path / "recording").mkdir()
    (folder / "notes.jsonl").write_text("mine")
    watch([clip()], "--live", "--loop")
    recorder = start("record", listener.endpoint, "-o", folder, "--rotate-mb", 0.001, "--keep", 3)
    wait_for(lambda: [path for path in folder.glob("0*") if path.name > "00000009"])
    recorder.kill()
    assert len(list(folder.glob("0*"))) in (3, 4)  # a new one comes before the oldest goes
    assert (folder / "notes.jsonl").read_text() == "mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_what_run_printed_replays_and_each_lap_is_a_new_epoch(analyse, start, clip, listener, tmp_path, encoding):
    printed = analyse("-i", clip())
    (tmp_path / "run.jsonl").write_text(printed.stdout, encoding, newline="\r\n")
    start("replay", "run.jsonl", "--publish", listener.endpoint, "--wait-for-subscriber", "--loop", "--speed", 5)
    wait_for(lambda: len(listener.frames) >= 75)
    assert content(listener.frames[:25]) == content(printed.results)
    assert len({frame["epoch"] for frame in listener.frames[:75]}) == 3
    assert [frame["seq"] for frame in listener.frames[:75]] == list(range(75))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "no message"), ('\n{"a": 1}\n', "line 2"), ("[" * 99999, "line 1")],
    ids=["empty", "other", "deep"],
)
def test_another_kind_of_file_is_refused(start, bus, tmp_path, text, complaint):
    (tmp_path / "other.jsonl").write_text(text)
    assert complaint in start("replay", "other.jsonl", "--publish", f"ipc://{bus}/out").wait(2).log


def test_files_of_different_rates_take_as_long_as_the_longest():
    entries = [(rate, index / rate, "det", {}) for index in range(121) for rate in (12, 30)]
    assert sum(pause for pause, *_ in _paced(entries)) == pytest.approx(10, abs=0.1)


def test_a_fast_replay_waits_for_a_subscriber_and_says_that_it_is_one(start, bus, tmp_path):
    (tmp_path / "run.jsonl").write_text(lines(3000))
    with Subscriber(f"ipc://{bus}/out") as frames:
        replay = start("replay", "run.jsonl", "--publish", f"ipc://{bus}/out", "--wait-for-subscriber", "--speed", 1e4)
        first = frames.receive(60)
        assert first.replayed
        assert [time.sleep(0.0003) or frames.receive(10).frame for _ in range(2999)] == list(range(1, 3000))
    assert "warning" not in replay.wait().log
