"""Stored results that are written by hand, and `framebus export` in this process."""

import json

import pytest

from common.errors import FramebusError
from framebus_tools.cli.command import framebus


def thing(box=(10, 20, 50, 100), label="person", class_id=0, score=0.9, **more):
    return {"box": list(map(float, box)), "score": score, "class_id": class_id, "label": label, **more}


def result(frame, *objects, **more):
    """A frame of gate.mp4, at 25 a second."""
    head = {"v": 1, "channel": "0", "node": "n", "seq": frame, "epoch": "e-0", "time": 1000.0, "file": "gate.mp4"}
    return head | {"frame": frame, "pts": frame / 25, "width": 320, "height": 240, "objects": list(objects)} | more


def image(frame, file, *objects, **more):
    return result(frame, *objects, file=str(file), pts=None, **more)


def store(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in results))
    return path


@pytest.fixture
def export(tmp_path, monkeypatch):
    """export(results, "csv", "out.csv", *options) returns the output's path. `results` is a list, or a path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("framebus_tools.cli.precedence.start_logging", lambda name: None)  # it would end `caplog`
    monkeypatch.setenv("FRAMEBUS_LOG_FORMAT", "text")

    def run(results, form, output, *options):
        source = store(tmp_path / "results.jsonl", results) if isinstance(results, list) else results
        framebus(["export", *map(str, (source, "--format", form, "-o", output, *options))], standalone_mode=False)
        return tmp_path / output

    return run


def refusal(words):
    return pytest.raises(FramebusError, match=words)
