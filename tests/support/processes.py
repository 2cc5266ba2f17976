"""Real processes, and waiting for things with a deadline."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from framebus import Frame, Status, Subscriber
from testkit.cameras import free_port

FRAMEBUS = Path(sys.executable).with_name("framebus")
NOBODY = 65534


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def title(process):
    """What `ps` shows."""
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline()).strip()
    return ""


class Process:
    """Its output goes to files, so that it never waits for us."""

    def __init__(self, command, folder, number, env=None, **options):
        self._out, self._err = folder / f"process-{number}.out", folder / f"process-{number}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "cwd": folder, **options}
            environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
            self.popen = subprocess.Popen(list(map(str, command)), env=environment, **options)
        self.pid, self.signal = self.popen.pid, self.popen.send_signal

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text(errors="replace")

    @property
    def results(self):
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def wait(self, status=0, seconds=120):
        assert self.popen.wait(seconds) == status, self.log
        return self

    def wait_for_log(self, text, seconds=90):
        wait_for(lambda: text in self.log or self.popen.poll() is not None, seconds)
        assert text in self.log
        return self

    def children(self, *words):
        """Those of its children whose command line ends with these words."""
        children = psutil.Process(self.pid).children() if self.popen.poll() is None else ()
        return [child for child in children if not words or title(child).split()[-len(words) :] == list(words)]

    def decoders(self):
        return [child for child in self.children() if title(child).startswith("framebus channel ")]

    def node(self):
        return wait_for(lambda: self.children("infer_node"))[0]

    def decoder(self, channel):
        return wait_for(lambda: self.children("channel", str(channel)))[0]

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        for pipe in filter(None, (self.popen.stdout, self.popen.stderr)):
            pipe.close()


@pytest.fixture
def spawn(tmp_path):
    """spawn(*command) starts any program, which is killed when the test ends."""
    started = []

    def start(*command, **options):
        started.append(Process(command, tmp_path, len(started), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(f"--- {process.popen.args}\n{process.log[-3000:]}")


@pytest.fixture
def start(spawn):
    """start(*arguments) starts `framebus`."""
    return lambda *arguments, **options: spawn(FRAMEBUS, *arguments, **options)


@pytest.fixture
def analyse(start, model):
    """analyse(*options) does a whole `framebus run`. A later -m beats the square finder."""

    def run(*options, status=0, **more):
        process = start("run", "-m", model, "--format", "jsonl", *options, **more).wait(status)
        assert "Traceback" not in process.log
        return process

    return run


class Listener:
    """Collects what a node publishes, with the time of each arrival."""

    def __init__(self, endpoint, topics=("det", "status"), **keys):
        self.endpoint, self._options = endpoint, {"topics": topics, **keys}
        self.frames, self.statuses, self.others = [], [], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def results(self, channel, since=0):
        return [r for r in self.frames if r["channel"] == str(channel) and r["received"] >= since]

    def history(self, channel):
        return [status for status in self.statuses if status.channel == str(channel)]

    def of(self, kind):
        return [message for message in self.others if isinstance(message, kind)]

    def wait_for_state(self, channel, state, seconds=30):
        return wait_for(lambda: [s for s in self.history(channel)[-1:] if s.state == state], seconds)[0]

    def wait_for_frames(self, channel, count=3, seconds=30):
        """Wait for that many more."""
        since = time.time()
        wait_for(lambda: len(self.results(channel, since)) >= count, seconds)
        return self.results(channel, since)

    def close(self):
        self._stop.set()
        self._thread.join()

    def _listen(self):
        with Subscriber(self.endpoint, **self._options) as subscriber:
            while not self._stop.is_set():
                with contextlib.suppress(TimeoutError):
                    message = next(subscriber.messages(timeout=0.1))
                    if isinstance(message, Frame):
                        self.frames.append({**message.raw, "received": time.time()})
                    else:
                        (self.statuses if isinstance(message, Status) else self.others).append(message)


@pytest.fixture
def listener():
    with contextlib.closing(Listener(f"tcp://127.0.0.1:{free_port()}")) as listener:
        yield listener


@pytest.fixture
def listen():
    """listen(topics) is another listener, on a new endpoint unless one is given."""
    with contextlib.ExitStack() as stack:
        yield lambda topics, endpoint=None, **keys: stack.enter_context(
            contextlib.closing(Listener(endpoint or f"tcp://127.0.0.1:{free_port()}", topics, **keys))
        )


@pytest.fixture
def node(start, model, bus, listener):
    """node(*options) starts `framebus infer` on `bus`, and returns once `listener` is connected to it."""

    def infer(*options, ready="ready", **more):
        process = start("infer", "-m", model, "--bus", bus, "--publish", listener.endpoint, *options, **more)
        process.wait_for_log(ready)
        wait_for(lambda: connections(process.pid))
        return process

    return infer


@pytest.fixture
def decode(start, bus):
    """decode(source, channel, *options) starts `framebus decode` on `bus`."""
    return lambda source, channel, *options, **more: start(
        "decode", "-i", source, "--channel", channel, "--bus", bus, *options, **more
    )


def get(port, path, body=True):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode() if body else ""
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def metrics(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for f in families for s in f.samples}


def connections(pid):
    return sum(c.status == psutil.CONN_ESTABLISHED for c in psutil.Process(pid).net_connections("tcp"))


def listening_addresses(pid):
    return {c.laddr.ip for c in psutil.Process(pid).net_connections("tcp") if c.status == psutil.CONN_LISTEN}


def resources(pid):
    """How many fds and shared buffers a process has."""
    return psutil.Process(pid).num_fds(), Path(f"/proc/{pid}/maps").read_text().count("memfd:framebus")


def longest_gap(results, start, end):
    """The longest time without a result, between two moments."""
    times = [start, *(result["received"] for result in results if start < result["received"] < end), end]
    return max(after - before for before, after in itertools.pairwise(times))


def assert_undisturbed(listener, channel):
    """It still gives results, and has never gone offline or reopened its source."""
    listener.wait_for_frames(channel)
    assert len({result["epoch"] for result in listener.results(channel)}) == 1
    assert "offline" not in {status.state for status in listener.history(channel)}
    assert listener.history(channel)[-1].reconnects == 0


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def watch(start, model, listener):
    """watch(sources, *options) starts a `framebus run` that publishes to `listener`."""

    def run(sources, *options, **more):
        inputs = [word for source in sources for word in ("-i", source)]
        publish = "--publish", listener.endpoint, "--wait-for-subscriber", "--format", "jsonl"
        return start("run", *inputs, "-m", model, *publish, *options, **more)

    return run
