"""Which changes of the files give the node a new configuration."""

import os
import queue
import signal
import threading

import pytest

from framebus_tools.site import watching
from framebus_tools.site.reading import read_site
from infer_node.notices import Rejection
from tests.support.processes import wait_for


class Watched:
    """A watcher on a thread. `readings` counts how often it has parsed the file."""

    def __init__(self, path, patch):
        self.path, self.readings, self._edits = path, 0, queue.SimpleQueue()
        self._closed = False
        patch.setattr(watching, "call_isolated", self._read)
        patch.setattr(watching, "_POLL_SECONDS", 0.01)
        self._watcher = watching.SiteWatcher(read_site(str(path)), {})
        self._thread = threading.Thread(target=self._follow)
        self._thread.start()

    def next_cameras(self):
        return self._edits.get(timeout=30).cameras

    def close(self):
        self._closed = True
        self.path.write_text("model: m")
        self._thread.join()

    def _read(self, timeout, function, *arguments):
        self.readings += 1
        return function(*arguments)

    def _follow(self):
        for edit in self._watcher.edits():
            if self._closed:
                return
            if not isinstance(edit, Rejection):
                self._edits.put(edit)


@pytest.fixture
def watched(tmp_path, monkeypatch):
    before = signal.getsignal(signal.SIGHUP)
    (tmp_path / "secret").write_text("old")
    (tmp_path / "site.yaml").write_text("model: m\ncameras: {a: {source: a.mp4, password_file: secret}}")
    watched = Watched(tmp_path / "site.yaml", monkeypatch)
    yield watched
    watched.close()
    signal.signal(signal.SIGHUP, before)


def replace(path, text):
    """As editors that rename do, so that there is one change."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_a_faulty_file_is_parsed_once_for_each_change(watched, caplog):
    for count, text in enumerate(["model: m\ncameras: {a: {sorce: a.mp4}}", "", "model: m\ncameras: {a: "], 1):
        replace(watched.path, text)
        wait_for(lambda count=count: caplog.text.count("the configuration stays as it was") == count)
    watched.path.unlink()
    wait_for(lambda: "No such file" in caplog.text)
    replace(watched.path, "model: m\ncameras: {b: b.mp4}")
    assert list(watched.next_cameras()) == ["b"]
    assert watched.readings == 5


def test_a_password_file_is_watched_also_before_it_exists(watched, tmp_path, caplog):
    replace(tmp_path / "secret", "new")
    assert watched.next_cameras()["a"].own["password"] == "new"
    replace(watched.path, "model: m\ncameras: {a: {source: a.mp4, password_file: later/secret}}")
    wait_for(lambda: "password_file is wrong" in caplog.text)
    (tmp_path / "later").mkdir()
    replace(tmp_path / "later/secret", "newer")
    assert watched.next_cameras()["a"].own["password"] == "newer"


def test_sighup_reads_an_unchanged_file_again(watched):
    os.kill(os.getpid(), signal.SIGHUP)
    assert list(watched.next_cameras()) == ["a"]


def test_an_option_that_needs_a_restart_is_named(watched, caplog):
    replace(watched.path, "model: other\nfps: 2\nthreshold: 0.1\ndevice: GPU\ncameras: {a: a.mp4}")
    watched.next_cameras()
    assert "a change of device takes effect at the next start" in caplog.text
