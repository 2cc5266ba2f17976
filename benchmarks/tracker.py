"""The CPU and memory that `framebus track` takes for many cameras, whose objects keep coming and going."""

import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click
import psutil
import zmq

from common.publish.publisher import Publisher
from framebus import Event, Frame, Subscriber
from testkit import COMMAND

_RULES = {"source": "unused", "lines": {"door": [[0.5, 0], [0.5, 1]]}, "zones": {"yard": [[0.6, 0], [1, 0], [0.8, 1]]}}
_WALK_SECONDS, _ROWS = 12, 6


@click.command(help=__doc__)
@click.option("--cameras", default=100, show_default=True)
@click.option("--fps", default=5, show_default=True)
@click.option("--objects", default=10, show_default=True)
@click.option("--seconds", default=300, show_default=True)
def main(cameras: int, fps: int, objects: int, seconds: int) -> None:
    names = [f"cam{number}" for number in range(cameras)]
    with (
        tempfile.TemporaryDirectory() as folder,
        zmq.Context() as context,
        Publisher(context, f"ipc://{folder}/in") as node,
        Subscriber(f"ipc://{folder}/out", topics=("det", "event")) as heard,
    ):
        (site := Path(folder, "site.yaml")).write_text(json.dumps({"cameras": dict.fromkeys(names, _RULES)}))
        options = f"ipc://{folder}/in", "--publish", f"ipc://{folder}/out", "-c", str(site), "--state", folder
        with psutil.Popen([*COMMAND, "track", *options], stdin=subprocess.DEVNULL) as tracker:
            try:
                node.wait_for_subscriber()
                print("| After | Cores | Memory | Frames, of those sent | Events |\n|---|---|---|---|---|")
                _drive(node, heard, tracker, {name: _scene(name, objects, fps) for name in names}, fps, seconds)
            finally:
                tracker.terminate()


def _drive(
    node: Publisher,
    heard: Subscriber,
    tracker: psutil.Process,
    scenes: dict[str, Iterator[dict[str, object]]],
    fps: int,
    seconds: int,
) -> None:
    began, got = time.monotonic(), Counter[type]()
    measured, used = began, sum(tracker.cpu_times()[:2])
    for index in range(1, seconds * fps + 1):
        for name, scene in scenes.items():
            node.publish("det", name, next(scene))
        while (left := began + index / fps - time.monotonic()) > 0:
            try:
                got[type(next(heard.messages(left)))] += 1
            except TimeoutError:
                break
        if index % (seconds * fps // _ROWS) == 0:
            now, cpu = time.monotonic(), sum(tracker.cpu_times()[:2])
            cells = f"{(cpu - used) / (now - measured):.2f}", f"{tracker.memory_info().rss / 1e6:.0f} MB"
            print(
                f"| {now - began:.0f} s | {' | '.join(cells)} | {got[Frame]} of {index * len(scenes)} | {got[Event]} |"
            )
            measured, used = now, cpu


def _scene(name: str, objects: int, fps: int) -> Iterator[dict[str, object]]:
    """People who walk across a 1080p frame, each on a path of their own, with a detector's jitter."""
    dice = random.Random(name)
    walkers = [(dice.uniform(0, _WALK_SECONDS), dice.uniform(0, 880), dice.choice((-1, 1))) for _ in range(objects)]
    for index in count():
        found = []
        for start, y, way in walkers:
            x = (way * (start + index / fps) / _WALK_SECONDS) % 1 * 1840
            box = [side + dice.gauss(0, 3) for side in (x, y, x + 80, y + 200)]
            found.append({"box": box, "score": 0.8, "class_id": 0, "label": "person"})
        body = {"epoch": "e", "frame": index, "pts": index / fps, "time": time.time()}
        yield body | {"width": 1920, "height": 1080, "objects": found}


if __name__ == "__main__":
    main()
