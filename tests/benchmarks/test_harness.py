"""The benchmarks' harness: what it counts, and what a contender that fails costs."""

import sys
import time
from types import SimpleNamespace

from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks import pipeline
from benchmarks.rows import NoAnswer, Row, answered, interleaved

PRELUDE = """
import os, sys, time
def answer(seconds):
    for _ in range(round(seconds / 0.02)):
        print('{"channel": "0"}', flush=True)
        time.sleep(0.02)
"""


def contender(script):
    return [sys.executable, "-S", "-c", PRELUDE + script]


def test_in_turns_a_contender_that_fails_costs_only_its_row():
    commands = {
        "missing": ["/no/such/python"],
        "crashes": contender("answer(0.1); sys.exit('out of memory')"),
        "falls silent": contender("answer(0.02); time.sleep(60)"),
        "good": contender("answer(60)"),
    }
    found = pipeline.watch_in_turns({name: (words, 1) for name, words in commands.items()}, 1, 2)
    assert [period.rate > 0 for period in found.pop("good")] == [True, True]
    assert {name: str(error).split(" for ")[0] for name, error in found.items()} == {
        "missing": "did not start: No such file or directory",
        "crashes": "it ended early; its last message: out of memory",
        "falls silent": "no result",
    }


def test_together_none_is_measured_before_all_have_started_or_failed():
    commands = {
        "early": contender("answer(60)"),
        "late": contender("time.sleep(1); answer(60)"),
        "missing": ["/no/such/python"],
    }
    launched = time.time()
    found = pipeline.watch_together(commands, 1, 0)
    assert str(found.pop("missing")) == "did not start: No such file or directory"
    assert [period.began > launched + 1 for period in found.values()] == [True, True]


def test_a_contender_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(pipeline, "START_SECONDS", 0.1)
    found = pipeline.watch_in_turns({"silent": (contender("time.sleep(60)"), 4)}, 1, 1)
    assert str(found["silent"]) == "only 0 of 4 channels started"


def test_the_cpu_of_a_grandchild_that_came_and_went_is_counted(monkeypatch, tmp_path):
    """The grandchild starts after the first reading of the CPU, and ends before the second."""
    script = f"""
while not os.path.exists({str(tmp_path / "go")!r}):
    answer(0.02)
if not os.fork():
    if not os.fork():
        while time.process_time() < 0.3:
            pass
        os._exit(0)
    os.wait()
    open({str(tmp_path / "done")!r}, "w").close()
    time.sleep(60)
answer(60)
"""
    read = pipeline._Pipeline.read

    def read_until_done(run, seconds):
        chunks = read(run, seconds)
        while seconds == 0.5 and not (tmp_path / "done").exists():
            (tmp_path / "go").touch()
            chunks += read(run, seconds)
        return chunks

    monkeypatch.setattr(pipeline._Pipeline, "read", read_until_done)
    (period,) = pipeline.watch(contender(script), 1, 0.5, warm_up=0)
    assert period.cpu_seconds >= 0.25


def test_rows_are_printed_as_they_end_and_the_rest_are_written(monkeypatch, tmp_path):
    def silent():
        raise NoAnswer("no result |\nat all")

    def throughput(_):
        found = yield from answered("Files", interleaved({"ceiling": silent, "framebus": lambda: 7}, 2))
        yield Row("Files", "framebus", "frames/s", found["framebus"])
        print("(goes on)")
        raise OSError("disk full")

    module = SimpleNamespace(throughput=throughput, latency=lambda _: [Row("Live", "p99", "ms", [3])])
    monkeypatch.setattr(command, "import_module", lambda _: module)
    page = tmp_path / "page.md"
    result = CliRunner().invoke(command.main, ["throughput", "latency", f"--data={tmp_path}", f"--write={page}"])
    rows = [
        r"| Files | ceiling | no answer |  | no result \| at all |",
        "|  | framebus | 7 frames/s | 7 to 7 |  |",
        "| `throughput` |  | no answer |  | disk full |",
        "| Live | p99 | 3 ms |  |  |",
    ]
    assert result.stdout.splitlines()[2:] == [*rows[:2], "(goes on)", *rows[2:]]
    assert [line for line in page.read_text().splitlines() if line in rows] == rows
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (1, "Error: 2 of 4 rows have no answer")
