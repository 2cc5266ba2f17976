import signal
import sys
import time

import psutil
import pytest

import framebus
from testkit.cameras import free_port
from tests.support.media import assert_own_pixels
from tests.support.processes import alive, wait_for


def run_processes(parent=None):
    names = {"framebus_tools.cli.analyse", "framebus run"}  # it changes its title to hide a password
    (run,) = [child for child in psutil.Process(parent).children() if names & set(child.cmdline())]
    return [run, *run.children(recursive=True)]


def test_a_slow_loop_gets_every_frame_and_then_the_failure_of_another_input(model, clip, tmp_path):
    (tmp_path / "notes, old.mp4").write_text("hello")
    frames = framebus.analyse([clip(0, 400), tmp_path / "notes, old.mp4"], model)
    got = [next(frames)]
    time.sleep(1.5)  # the results are more than a pipe holds
    with pytest.raises(RuntimeError, match=r"notes, old\.mp4: it is text"):
        got.extend(frames)
    assert [frame.frame for frame in got] == list(range(400))
    assert_own_pixels([frame.raw for frame in got])


def test_a_break_ends_every_process_and_none_shows_a_password(model, clip, caplog):
    camera = f"rtsp://admin:sesame@127.0.0.1:{free_port()}/stream"
    for _ in framebus.analyse([clip(), camera], model, loop=True, live=True):
        wait_for(lambda: "trying again" in caplog.text)
        processes = run_processes()
        shown = str([(process.cmdline(), process.environ()) for process in processes])
        break
    assert len(processes) == 5
    assert not any(map(alive, processes))
    assert "sesame" not in shown + caplog.text


def test_a_run_that_someone_else_stops_is_a_failure(model, clip):
    frames = framebus.analyse(clip(), model, loop=True, live=True)
    next(frames)
    run_processes()[0].terminate()
    with pytest.raises(RuntimeError, match="status 130"):
        list(frames)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["exception", "killed"])
def test_the_run_ends_with_its_caller(model, clip, spawn, ending):
    """One frame in 1000 s, so that no failed write ends it."""
    code = """import framebus, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
frames = framebus.analyse(*sys.argv[1:], live=True, fps=0.001)
print(next(frames).frame, flush=True)
signal.pause()"""
    caller = spawn(sys.executable, "-c", code, clip(0, 400), model)
    wait_for(lambda: caller.stdout)
    processes = run_processes(caller.pid)
    caller.signal(ending)
    wait_for(lambda: not any(map(alive, processes)), 10)
    assert "Exception ignored" not in caller.wait(-ending).log


def test_a_wrong_value_is_a_value_error_that_does_not_quote_it():
    with pytest.raises(ValueError, match="'--fps': it must be a number") as caught:
        next(framebus.analyse("gate.mp4", "yolox-nano", fps="sesame"))
    assert "sesame" not in str(caught.value)


def test_an_empty_list_is_not_taken_for_the_sites_cameras():
    with pytest.raises(ValueError, match="empty"):
        framebus.analyse([], config="site.yaml")


def test_the_light_client_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "framebus_tools", None)
    with pytest.raises(ImportError, match="pip install"):
        framebus.analyse("gate.mp4", "yolox-nano")
