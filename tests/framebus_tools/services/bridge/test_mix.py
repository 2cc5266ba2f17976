"""Real bridges and a real Mosquitto, through a mix of faults. MIX_FAULTS=200 makes it a long, random one."""

import contextlib
import os
import random
import signal
import time

from tests.support.mqtt import Camera, Mosquitto, Proxy, Site, Speaker, untruths
from tests.support.processes import wait_for

RANDOM_FAULTS = int(os.environ.get("MIX_FAULTS", 0))


class Rig:
    """Two sites, each with a bridge. Faults strike the first, whose bridge is behind the proxy, or else the broker."""

    def __init__(self, start, broker, proxy, speakers, folder):
        self._folder = folder
        self._start, self.broker, self._proxy, self._speakers = start, broker, proxy, speakers
        self.sites = [speaker.site for speaker in speakers]
        self.ever = {name for site in self.sites for name in site.cameras}
        self.bridge, self._other = self._start_bridge(0, proxy.port), self._start_bridge(1, broker.port)

    def stall_broker(self):
        self.broker.process.signal(signal.SIGSTOP)

    def hold(self):
        self._proxy.flowing.clear()

    def resume(self):
        self.broker.process.signal(signal.SIGCONT)
        self._proxy.flowing.set()

    def restart_broker(self):
        self.broker.process.signal(signal.SIGTERM)
        self.broker.process.signal(signal.SIGCONT)
        self.broker.process.wait()
        self.broker.start()

    def roll_broker_back(self):
        self.broker.process.kill()
        self.broker.start()

    def wipe_broker(self):
        self.broker.process.kill()
        self.broker.database.unlink(missing_ok=True)
        self.broker.start()

    def kill_bridge(self):
        self.bridge.kill()

    def restart_bridge(self):
        self.bridge.kill()
        self.bridge = self._start_bridge(0, self._proxy.port)

    def kill_node(self):
        self.sites[0].is_up = False

    def restart_node(self):
        self.sites[0].restart()

    def replace_camera(self):
        self.sites[0].remove(list(self.sites[0].cameras)[-1])
        self.sites[0].cameras[name := f"new.{len(self.ever)}"] = Camera()
        self.ever.add(name)
        self.sites[0].write(self._folder / "0.yaml")

    def change_camera(self):
        camera = self.sites[0].cameras["gate"]
        camera.state, camera.total = "online" if camera.state != "online" else "offline", camera.total + 1

    def assert_true_in_the_end(self):
        self.resume()
        if self.bridge.popen.poll() == -signal.SIGKILL:
            self.restart_bridge()
        began = time.monotonic()
        while wrong := untruths(self.broker.retained(), self.sites, self.ever):
            assert time.monotonic() - began < 90, wrong
            time.sleep(0.3)
        print(f"true after {time.monotonic() - began:.1f} s")

    def _start_bridge(self, site, port):
        options = "--broker", f"127.0.0.1:{port}", "-c", self.sites[site].write(self._folder / f"{site}.yaml")
        return self._start("bridge", self._speakers[site].endpoint, *options, "--home-assistant")


FAULTS = [name for name in vars(Rig) if not name.startswith(("_", "assert"))]


def test_the_retained_values_end_up_true(spawn, start, bus, tmp_path):
    broker, chance = Mosquitto(spawn, tmp_path).start(), random.Random(RANDOM_FAULTS)
    sites = Site({"gate": Camera(), "yard": Camera()}), Site({"hall": Camera()})
    with contextlib.ExitStack() as stack:
        close = lambda each: stack.enter_context(contextlib.closing(each))  # noqa: E731
        speakers = [close(Speaker(site, f"ipc://{bus}/{site.node}")) for site in sites]
        rig = Rig(start, broker, close(Proxy(broker.port)), speakers, tmp_path)
        wait_for(lambda: broker.retained().get("framebus/yard/availability") == b"online")
        for name in "restart_broker", "hold", "kill_bridge", "kill_node", "stall_broker", "roll_broker_back":
            getattr(rig, name)()
        for step in range(1, RANDOM_FAULTS + 1):
            getattr(rig, chance.choice(FAULTS))()
            time.sleep(chance.choice([0, 0.3, 1, 5] if step % 25 else [35]))  # that is longer than the keep-alive
            if step % 25 == 0:
                rig.assert_true_in_the_end()
        rig.assert_true_in_the_end()
