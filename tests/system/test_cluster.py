"""Hosts, cameras and NATS servers as real processes. `python -m benchmarks.cluster` measures the gaps."""

import ast
import asyncio
import json
import re
import shutil
import signal
import sys
import time
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest

from framebus import Count, Preview, Subscriber
from framebus_tools.cluster.access import ask, connector_for
from framebus_tools.cluster.events.uploading import Uploader
from framebus_tools.cluster.jetstream import jetstream, open_bucket
from framebus_tools.settings import NatsSettings
from testkit import synthetic
from testkit.cameras import free_port
from testkit.nats import NatsServers
from tests.support.cluster import as_user, manuals_users, terms, wait_for_crossings
from tests.support.media import ROOT
from tests.support.processes import get, program, title, wait_for


def stop_all(site):
    for host in site.hosts.values():
        host.process.terminate()
    assert {host.process.wait(30) for host in site.hosts.values()} == {0}


@pytest.mark.timeout(400)
def test_three_hosts_cover_for_each_other_and_no_crossing_counts_twice(cluster, start):
    site = cluster(3, 9, fps=5)
    site.nats.start()
    a, b, c = map(site.start, "abc")
    wait_for(lambda: site.is_even(3), 90)
    wait_for_crossings(site)
    for fault, cure in [
        (a.cut_off, lambda: a.cut_off(False)),
        (lambda: b.signal_all(signal.SIGSTOP), lambda: b.signal_all(signal.SIGCONT)),
        (c.kill, lambda: site.start("c")),
        (a.process.terminate, lambda: site.start("a")),
    ]:
        fault()
        wait_for(lambda: site.is_even(2), 60)
        wait_for_crossings(site, 1)
        assert a.process.poll() in (None, 0)
        cure()
        wait_for(lambda: site.is_even(3) and sum(len(host.cameras) for host in site.hosts.values()) == 9, 60)
    site.nats.kill(leader := site.nats.leader())
    wait_for_crossings(site, 4)
    until = time.time()
    wait_for_crossings(site, 1)
    stop_all(site)

    rows = json.loads(start("report", site.nats.address, "--format=json").wait().stdout)
    site.nats.start(leader)
    events = site.nats.events()
    audit = site.audit(events, until)
    assert (audit.twice, audit.wrong, audit.lost) == (0, 0, [])
    assert len({event["id"] for event in events}) == len(events)
    for results in site.results.values():
        assert sorted(each.term for each in results) == [each.term for each in results]
    stored = Counter((event["channel"], event["direction"]) for event in events if event["type"] == "cross")
    assert {(row["channel"], row["direction"]): row["count"] for row in rows if row["direction"]} == stored
    assert {row["peak_inside"] for row in rows if not row["direction"]} == {1}


def test_cameras_run_on_without_nats_and_their_events_outlast_a_kill(cluster, listen):
    site = cluster(1, 2)
    local = listen(["event"])
    host = site.start("a", "--publish", local.endpoint, "--http", str(port := free_port()))
    wait_for(lambda: "has not reached its cluster" in get(port, "/readyz")[1])
    wait_for(lambda: "no NATS server answers at nats://127.0.0.1" in host.log)
    site.nats.start()
    wait_for_crossings(site, 1)
    before = terms(site)
    site.nats.kill()
    heard = len(local.others)
    wait_for(lambda: len(local.others) >= heard + 4)
    assert {event.channel: event.term for event in local.others} == before
    assert get(port, "/readyz")[0] == 200
    host.kill()
    site.nats.start()
    site.start("a")
    wait_for(lambda: all(terms(site)[camera] > term for camera, term in before.items()))
    wait_for_crossings(site, 1)

    def counts_are_the_streams():
        stored = Counter(event["channel"] for event in site.nats.events() if event["type"] == "cross")
        lines = {each.channel: each.lines["middle"] for each in site.others if isinstance(each, Count)}
        return stored == {camera: line["in"] + line["out"] for camera, line in lines.items()}

    wait_for(counts_are_the_streams)
    assert {event.id for event in local.others} <= {event["id"] for event in site.nats.events()}

    before = terms(site)
    site.nats.kill()
    shutil.rmtree(site.nats.stores[0])
    site.nats.start()
    wait_for_crossings(site)
    assert terms(site) == before


def test_a_cut_off_hosts_events_count_while_its_successor_cannot_see_the_camera(cluster, start, tmp_path):
    site = cluster(1, 1)
    site.nats.start()
    text = (tmp_path / "site.yaml").read_text()
    (tmp_path / "site.yaml").write_text(re.sub(r"rtsp://[\d.:]+", lambda found: "${CAMERA:-" + found[0] + "}", text))
    host = site.start("a")
    wait_for_crossings(site, 1)
    blind = start(
        "run",
        "-c",
        "site.yaml",
        "--cluster",
        site.nats.address,
        "--host-name",
        "b",
        env={"CAMERA": "rtsp://127.0.0.1:1"},
    )
    blind.wait_for_log("the cameras of b are not counted: every host needs --track")
    host.cut_off()
    wait_for(lambda: [each.state for each in site.statuses["cam.0"][-5:]] == ["offline"] * 5)
    until = time.time()
    host.cut_off(False)
    wait_for(lambda: not host.cameras and site.nats.events()[-1]["type"] == "exit")
    audit = site.audit(site.nats.events(), until)
    assert (audit.twice, audit.lost, audit.lost_in_gaps) == (0, [], [])


def test_a_report_gets_every_event_of_a_long_stream_and_status_knows_of_no_host(cluster, start):
    site = cluster(1, 1, f"{manuals_users()}no_auth_user: host")
    site.nats.start()
    reader = as_user("reader", site.nats)
    assert "has no history" in start("report", reader).wait(2).log
    site.nats.fill(20_000)
    rows = json.loads(start("report", reader, "--format=json").wait().stdout)
    assert sum(row["count"] for row in rows) == 20_000
    assert "No host is running" in start("status", reader).wait(1).stdout


def test_hosts_that_add_to_a_cameras_totals_at_once_lose_nothing(tmp_path):
    program("nats-server")

    async def add_up(client):
        bucket = await open_bucket(jetstream(client))
        hosts = [Uploader(SimpleNamespace(spool=SimpleNamespace(id=name)), dict, None) for name in "abc"]
        for row in range(1, 51):
            totals = await asyncio.gather(
                *(host._add_up(bucket, "gate", {row: ("door", "in", "car")}) for host in hosts)
            )
        return max(each.total() for each in totals)

    with NatsServers(tmp_path, 3) as nats:
        nats.start()
        assert ask(connector_for(nats.address, NatsSettings()), add_up) == 150


def test_what_no_host_has_room_or_decoders_for_is_unassigned_and_a_stuck_node_gives_its_cameras_up(
    cluster, start, bus, tmp_path
):
    site = cluster(1, 4)
    site.nats.start()
    small = site.start("small", "--capacity", "2", command=["run", "--format=none"])
    split = site.start("split", "--bus", str(bus), command=["infer"])
    start("decode", "--bus", bus)

    def reasons():
        return sorted(statuses[-1].reason or statuses[-1].state for statuses in site.statuses.values())

    wait_for(lambda: (len(small.cameras), len(split.cameras)) == (2, 1) and "let go" in split.log, 60)
    wait_for(lambda: reasons() == ["no host has room for it", "online", "online", "online"])
    table = start("status", "--cluster", site.nats.address).wait().stdout
    assert re.search(r"small +ready +2 +2 +0 .* cam\.\d cam\.\d *\n *split +ready +1 +- +0 .* cam\.\d *\n", table), (
        table
    )
    assert re.search(r"cam\.\d +unassigned .* no host has room for it", table)

    start("decode", "--bus", bus, "--count", 3)
    wait_for(lambda: site.is_even(2), 60)
    small.signal_all(signal.SIGCONT)  # which finds its processes
    next(each for each in small.family if title(each).endswith("infer_node")).suspend()
    wait_for(lambda: len(split.cameras) == 4 and "the node is stuck" in small.log)
    wait_for(lambda: site.is_even(2), 60)
    split.process.terminate()
    assert split.process.wait(30) == 0
    wait_for(lambda: reasons() == ["no host has room for it"] * 2 + ["online"] * 2)


def test_the_services_need_one_address_and_hosts_say_when_their_sites_differ(cluster, start, tmp_path):
    site = cluster(3, 2, advertise=True, previews=True)
    site.nats.start()
    one, port = f"nats://127.0.0.1:{site.nats.ports[0]}", free_port()
    shutil.copy(tmp_path / "site.yaml", tmp_path / "other.yaml")
    hosts = [
        start("run", "-c", name, "--track", "--format=none", "--cluster", one) for name in ("site.yaml", "other.yaml")
    ]
    start("view", one, "--http", port), start("record", "--from", site.nats.address, "-o", "recording")
    wait_for(lambda: site.is_even(2), 90)
    wait_for(lambda: all(camera in get(port, "/history/events.csv")[1] for camera in site.cameras))
    with Subscriber(one, ["cam.1"], topics=["det", "preview"]) as subscriber:
        messages = subscriber.messages(30)
        preview, frame = next(each for each in messages if isinstance(each, Preview)), next(messages)
    assert (preview.channel, preview.frame, preview.term) == ("cam.1", frame.frame, frame.term)

    site.nats.kill(0)
    with (tmp_path / "other.yaml").open("a") as file:
        file.write("\n# edited")
    for host in hosts:
        host.wait_for_log("differs from that of")
    wait_for(lambda: get(port, "/overview")[1].count("differs from that of") == 2)
    assert "The hosts' site.yaml differ." in start("status", site.nats.address).wait().stdout
    assert '"topic":"event/cam.0/"' in next((tmp_path / "recording").iterdir()).read_text()


def test_a_dozing_camera_moves_and_goes_on_counting(cluster, tmp_path):
    """The square rests for 4 s at each end of its way."""
    there = [min(max(0, frame - 100), 24) for frame in range(125)]
    pictures = (synthetic.picture(3, step) for step in [*there, *(24 - step for step in there)])
    clip = synthetic.write_clip(tmp_path / "rests.mp4", pictures, bf="0", sc_threshold="0")
    site = cluster(1, 1, clip=clip, doze=True)
    site.nats.start()
    hosts = [site.start(name) for name in "ab"]

    def dozes_after(term):
        return [each.term for each in site.statuses["cam.0"][-1:] if each.dozing and each.term > term]

    wait_for_crossings(site, 1)
    [first] = wait_for(lambda: dozes_after(0))
    next(host for host in hosts if host.cameras).process.terminate()
    [second] = wait_for(lambda: dozes_after(first))
    wait_for_crossings(site, 2)
    stop_all(site)
    assert terms(site) == {"cam.0": second}
    events = [event for event in site.nats.events() if event["type"] == "cross"]
    assert {event["term"] for event in events} >= {first, second}
    later = [event for event in events if event["term"] == second]
    assert len(later) >= 2
    assert all(one["direction"] != other["direction"] for one, other in pairwise(later))


def test_the_manuals_durable_consumer_gets_the_events_that_came_while_it_was_down(cluster, spawn, tmp_path):
    manual = (ROOT / "docs/cluster.md").read_text()
    (tmp_path / "billing.py").write_text(re.search(r"```python\n(import asyncio.*?)```", manual, re.DOTALL)[1])
    users = manuals_users().replace(
        '"$JS.FC.>"', '"$JS.API.STREAM.NAMES", "$JS.API.CONSUMER.DURABLE.CREATE.>", "$JS.ACK.>"'
    )
    site = cluster(1, 2, f"{users}no_auth_user: host")
    site.nats.start()
    site.start("a")

    def ids(*consumers):
        return {ast.literal_eval(line)["id"] for each in consumers for line in each.stdout.split("\n")[:-1]}

    wait_for_crossings(site, 1)
    first = spawn(sys.executable, "billing.py", as_user("reader", site.nats))
    wait_for(lambda: len(ids(first)) >= 4)
    first.kill()
    wait_for_crossings(site, 2)
    second = spawn(sys.executable, "billing.py", as_user("reader", site.nats))
    wait_for_crossings(site, 1)
    stop_all(site)
    stored = {event["id"] for event in site.nats.events()}
    wait_for(lambda: ids(first, second) == stored, 60)
    assert ids(first) - ids(second)
    assert second.log == ""


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("run -i a.mp4 -m m --cluster nats://127.0.0.1:1", 2, "so it needs -c"),
        ("run -c site.yaml --shard 0/2 --cluster nats://127.0.0.1:1", 2, "--cluster cannot go with --shard"),
        ("infer -c site.yaml --cluster 127.0.0.1:1", 2, "a cluster's address is nats://HOST"),
        ("check -c site.yaml --cluster nats://127.0.0.1:1 --nats-ca missing", 2, "cannot read the NATS CA file"),
        ("report nats://127.0.0.1:1", 1, "no NATS server answers at nats://127.0.0.1:1"),
        ("status --cluster nats://127.0.0.1:1", 1, "no NATS server answers at nats://127.0.0.1:1"),
    ],
)
def test_a_mistake_is_named(start, site, arguments, status, complaint):
    site(gate=0)
    process = start(*arguments.split()).wait(status)
    assert complaint in process.log + process.stdout
