"""Decoders that are forked from one server, under `run` and under `decode --count`."""

import signal
import subprocess
import sys

import psutil
import pytest

from testkit.cameras import free_port
from tests.support.processes import alive, title, wait_for


@pytest.fixture
def site(tmp_path, clip):
    def write(*names):
        cameras = "".join(f"  {name}: {{source: {clip()}, live: true, loop: true, fps: 5}}\n" for name in names)
        (tmp_path / "site.yaml").write_text(f"cameras:\n{cameras}")
        return tmp_path / "site.yaml"

    return write


def titles(process):
    return sorted(title(child).removeprefix("framebus ") for child in process.children())


def test_preloading_starts_no_thread_and_opens_nothing():
    program = """if True:
        import os, sys
        from decoder_node.preload import preload
        before = os.listdir("/proc/self/fd")
        preload()
        assert os.listdir("/proc/self/fd") == before
        assert len(os.listdir("/proc/self/task")) == 1
        assert {"numpy", "decoder_node.picture.motion_gate", "decoder_node.backends.vpl.backend"} <= set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_each_child_has_its_own_random_state_descriptors_and_exit_status(spawn, tmp_path):
    (tmp_path / "decoder_node.py").write_text("""if True:
        import os, random
        from common.process.forking import serve_forks
        from common.process.lifeline import Lifeline
        name = serve_forks()
        def work(fd):
            os.write(fd, f"{name} {random.random()} {len(os.listdir('/proc/self/fd'))}\\n".encode())
            os._exit(int(name))
        Lifeline().serve(work)
    """)
    program = """if True:
        import os, psutil, subprocess, sys, time
        from framebus_tools.run.processes import child, fork_server
        child.command_for = lambda *_: [sys.executable, "decoder_node.py"]
        with fork_server.ForkServer() as forks:
            # The server's own descriptors have low numbers too.
            for name, fd in enumerate([os.dup(1) for _ in range(4)], 1):
                decoder = forks.fork(str(name), (fd,), [fd])
                while not (ending := decoder.ending()):
                    time.sleep(0.01)
                assert ending == f"exited with status {name}", ending
            subprocess.run("sleep 0.1 &", shell=True)  # an orphan, which we adopt
            while len(psutil.Process().children()) > 1:
                forks.watch()
                time.sleep(0.05)
    """
    lines = spawn(sys.executable, "-P", "-c", program).wait(seconds=30).stdout.splitlines()
    names, numbers, fds = zip(*map(str.split, lines), strict=True)
    assert (names, len(set(numbers)), set(fds)) == (tuple("1234"), 4, {"5"})  # the standard three, its own, the listing


def test_cameras_outlive_a_fork_server_that_dies_or_freezes(watch, listener, clip):
    run = watch([clip(0), clip(1)], "--live", "--loop", "--fps", 5, "--password", "sesame")
    listener.wait_for_frames(1)
    steady = run.decoder(0)
    for blow, logged in (("kill", "was killed"), ("suspend", "stopped responding")):
        (server,), victim = run.children("fork-server"), run.decoder(1)
        getattr(server, blow)()
        victim.kill()
        run.wait_for_log(f"the fork server {logged}")
        wait_for(lambda: run.decoder(1) != victim)  # noqa: B023
        listener.wait_for_frames(1)
        assert not server.is_running()
    assert "the decoder of channel 1 was killed (Killed)" in run.log
    assert run.decoder(0) == steady
    assert listener.history(0)[-1].reconnects == 0
    assert title(psutil.Process(run.pid)) == "framebus run"


def test_counted_decoders_take_cameras_show_them_and_are_replaced(node, start, site, bus, listener, tmp_path):
    node("-c", site("gate", "yard"))
    health = tmp_path / "alive"
    many = start("decode", "--bus", bus, "--count", 3, "--health-file", health, "--password", "sesame")
    all_there = ["channel gate", "channel yard", "decoder", "fork-server"]
    wait_for(lambda: titles(many) == all_there)
    assert title(psutil.Process(many.pid)) == "framebus decode --count 3"
    listener.wait_for_frames("yard")
    health.unlink()
    many.decoder("gate").kill()
    many.wait_for_log("a decoder was killed (Killed); restarting it")
    wait_for(lambda: titles(many) == all_there)
    listener.wait_for_frames("gate")
    site("yard")
    wait_for(lambda: titles(many) == ["channel yard", "decoder", "decoder", "fork-server"])
    assert listener.history("yard")[-1].reconnects == 0
    assert health.exists()
    children = many.children()
    many.signal(signal.SIGTERM)
    many.wait(0)
    assert not any(map(alive, children))


def test_only_one_spare_asks_the_node_and_the_next_takes_its_place(node, start, site, bus, listener):
    node("-c", site("gate"))
    many = start("decode", "--bus", bus, "--count", 6)
    wait_for(lambda: titles(many).count("decoder") == 5)
    listener.wait_for_frames("gate", 10)
    assert (many.log.count("standing by"), "already has a decoder" in many.log) == (1, False)
    site("gate", "yard", "door")
    listener.wait_for_frames("yard")
    listener.wait_for_frames("door")


def test_counted_decoders_need_a_site_and_a_single_one_hides_its_address(node, start, bus, decode):
    assert "cannot go with -i" in decode("gate.mp4", "gate", "--count", 2).wait(2).log
    single = decode(f"rtsp://admin:sesame@127.0.0.1:{free_port()}/", "gate")
    wait_for(lambda: title(psutil.Process(single.pid)) == "framebus channel gate")
    single.kill()
    node()
    assert "no cameras to hand out" in start("decode", "--bus", bus, "--count", 2).wait(2).log
