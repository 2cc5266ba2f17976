import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import framebus
from framebus import Detection, stored
from tests.support.media import RELEASED
from tests.support.stored import CAR, line, lines

RECORDING = "00000001_20270105T093000Z.jsonl"


def numbers(*paths):
    return [frame.frame for frame in framebus.read(*paths)]


@pytest.fixture
def save(tmp_path):
    def write(content, name="run.jsonl"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(("folder", "pattern"), [("results", "*.jsonl"), ("recording", "0*")])
def test_what_the_release_stored_is_read(folder, pattern, caplog):
    (path,) = (RELEASED / folder).glob(pattern)
    expected = [raw["objects"] for raw in map(json.loads, path.read_text().splitlines()) if "objects" in raw]
    assert [frame.raw["objects"] for frame in framebus.read(path.parent)] == expected != []
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_as_windows_does(save, encoding, caplog):
    text = "\n" + lines(2, objects=[CAR | {"label": "vélo\u2028"}]).replace("\n", "\r\n\r\n").rstrip()
    frames = framebus.read(save(text.encode(encoding)))
    assert [frame.objects for frame in frames] == [(Detection((1, 2, 3, 4), 0.5, 2, "vélo\u2028"),)] * 2
    assert not caplog.text


def test_other_messages_are_entries_but_not_frames(save):
    preview = line(0, topic="preview/gate/", received=7, jpeg=base64.b64encode(b"\xff\xd8").decode())
    path = save(preview + line(0, topic="novel/gate/") + line(5))
    (first, received), (second, _) = stored.entries(path)
    assert (first.jpeg, received, second.frame, numbers(path)) == (b"\xff\xd8", 7, 5, [5])


@pytest.mark.parametrize("name", ["run.jsonl", RECORDING])
@settings(max_examples=60)
@given(data=st.data(), zeros=st.sampled_from([0, 1, 4096]), garbage=st.binary(max_size=40))
def test_every_whole_line_outlives_a_power_cut(tmp_path_factory, name, data, zeros, garbage):
    whole = lines(3, file="café.mp4").encode()
    cut = data.draw(st.integers(0 if name == RECORDING else whole.index(b"\n") + 1, len(whole)))
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(whole[:cut] + bytes(zeros) + garbage)
    assert list(range(whole[:cut].count(b"\n"))) <= numbers(path) <= list(range(whole[: cut + 1].count(b"\n")))


@pytest.mark.parametrize("rest", ["", "{", line(0)[:40], "\0" * 96, line(0)[:40] + "\0" * 99])
def test_a_file_with_no_whole_line_is_passed_over_with_a_warning(save, tmp_path, rest, caplog):
    save(rest, "a.jsonl")
    save(lines(2), "b.jsonl")
    assert numbers(tmp_path) == [0, 1]
    assert "a.jsonl" in caplog.text


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("\0" * 9000 + line(1), [1]),
        (line(0) + line(1)[:50] + "\0" * 99 + line(2), [0, 2]),
        (line(0) + "\0" * 99 + line(1)[50:] + line(2), [0, 2]),
        (line(0) + line(1)[:50] + line(9)[70:] + line(2), [0, 2]),
    ],
    ids=["start", "zeros", "zeros-then-half", "stale"],
)
def test_damage_in_the_middle_is_passed_over_only_in_a_recording(save, text, found, caplog):
    assert numbers(save(text, RECORDING)) == found
    assert "Damaged lines left out: 1" in caplog.text
    with pytest.raises(ValueError, match=f"run.jsonl, line {len(found)} is not a message"):
        numbers(save(text))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"images": []}', "line 1 .* no `channel`"),
        (json.dumps(json.loads(line(0)), indent=1), "line 1 .* one JSON object"),
        (b"\0\0\0\x20ftypisom", "line 1 .* one JSON object"),
        (line(0) + line(1).replace('"width": 8, ', ""), "line 2 .* no `width`"),
        (line(0) + line(1, pts="0"), "line 2 .* `pts` must be a number"),
        (line(0) + line(1, objects=[CAR | {"score": float("nan")}]), "line 2 .* object 1 needs"),
        (line(0, channel="a/b"), "line 1 .* channel name"),
        ((line(0) + line(1, file="café")).encode("cp1252"), "line 2 .* UTF-8"),
    ],
    ids=["coco", "indented", "video", "no-key", "text", "nan", "channel", "cp1252"],
)
def test_a_wrong_line_is_named_even_if_it_is_the_last(save, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        numbers(save(text))


def test_a_folder_is_read_in_natural_order_without_hidden_and_other_files(save, tmp_path):
    for number, name in enumerate(["cam2.jsonl", "Cam10.JSONL", "._cam2.jsonl", "notes.txt"]):
        save(line(number), name)
    assert numbers(tmp_path, tmp_path / "notes.txt") == [0, 1, 3]


def test_a_manifest_and_its_journal_say_which_results_are_complete(save, tmp_path, caplog):
    states = {"z": "done", "late": "pending", "bad": "failed", "gone": "done"}
    inputs = [{"input": f"{name}.mp4", "output": f"{name}.jsonl", "state": state} for name, state in states.items()]
    save(json.dumps({"version": 1, "inputs": inputs}), "manifest.json")
    save(json.dumps(inputs[1] | {"state": "done"}) + '\n{"inp', ".journal")
    for number, name in enumerate(["z", "late", "bad", "stray"]):
        save(line(number), f"{name}.jsonl")
    assert numbers(tmp_path) == [0, 1]
    assert [text.rpartition(": ")[2] for text in caplog.messages] == ["stray.jsonl", "bad.mp4", "gone.mp4"]

    save('{"version": 1, "inp', "manifest.json")
    with pytest.raises(ValueError, match="is damaged"):
        framebus.read(tmp_path)


def test_damage_at_a_recordings_start_is_not_taken_for_another_encoding(save):
    assert numbers(save("\1\0\0\0\n" + lines(3), RECORDING)) == [0, 1, 2]


def test_results_that_are_shorter_than_their_manifest_says_get_a_warning(save, tmp_path, caplog):
    inputs = [{"input": "a.mp4", "output": "a.jsonl", "state": "done", "frames": 5}]
    save(json.dumps({"version": 1, "inputs": inputs}), "manifest.json")
    save(lines(2), "a.jsonl")
    assert (numbers(tmp_path), "only 2 of the 5 frames" in caplog.text) == ([0, 1], True)


def test_a_missing_path_or_an_empty_folder_fails_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError):
        framebus.read(tmp_path / "typo")
    with pytest.raises(ValueError, match=r"no \.jsonl file"):
        framebus.read(tmp_path)
