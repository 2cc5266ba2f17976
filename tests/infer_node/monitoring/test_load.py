"""The bottleneck and the estimate, from made-up usage."""

import os

import pytest

from common.bus.protocol import MAX_CHANNELS, Counters, Heartbeat
from infer_node.bus.channel import Channel
from infer_node.bus.channels import Channels
from infer_node.monitoring.capacity import Limits, Usage, bottleneck, cameras_that_fit
from infer_node.monitoring.load import LoadWindow
from infer_node.monitoring.processors import Processors

FOUR = Limits(4, 4)


@pytest.mark.parametrize(
    ("used", "limits", "named"),
    [
        (Usage(decoders=1, node=1, host=2), FOUR, "none"),
        (Usage(decoders=2.5, node=1.4, host=4, requests=0.9), FOUR, "decoding"),
        (Usage(decoders=1.4, node=2.5, host=4), FOUR, "inference"),
        (Usage(decoders=0.5, node=0.5, host=4, requests=1), FOUR, "other"),
        (Usage(decoders=0.7, node=0.3, host=1, cgroup=1), Limits(4, 4, quota=1), "decoding"),
        (Usage(decoders=0.2, node=1, host=1.2, requests=0.95), FOUR, "inference"),
        (Usage(decoders=3.5, node=0.5, host=4, requests=0.95, accelerator=1), FOUR, "inference"),
        (Usage(decoders=1, node=0.5, host=1.5, requests=0.2, accelerator=1), FOUR, "none"),
        (Usage(decoders=1, busiest_decoder=0.98, node=0.2, host=1.2), FOUR, "decoding"),
        (Usage(files=1, decoders=0.7, node=0.2, host=0.9), FOUR, "decoding"),
        (Usage(files=8, decoders=2, node=1.2, loop=0.95, host=3.2), FOUR, "loop"),
        (Usage(files=1, reader=1), FOUR, "reader"),
    ],
)
def test_the_bottleneck(used, limits, named):
    assert bottleneck(used, limits) == named


@pytest.mark.parametrize(
    ("change", "limits", "fit"),
    [
        ({}, FOUR, 18),
        ({"host": 2.4}, FOUR, 8),  # other programs take two
        ({"host": 4}, FOUR, 0),
        ({}, Limits(8, 4), 22.5),  # and not 36
        ({"cameras": 25, "decoders": 4, "node": 4, "host": 8}, Limits(8, 4), 22.5),  # each takes longer when all run
        ({"cgroup": 0.4}, Limits(64, 32, quota=2), 9),
        ({"cgroup": 0.2}, Limits(64, 32, quota=2), 18),  # the decoders are in other containers
        ({}, Limits(4, 4, inference_threads=1), 9),
        ({"loop": 0.2}, FOUR, 8),
        ({"requests": 0.4}, FOUR, 4),
        ({"accelerator": 0.3}, FOUR, 6),
        ({"decoders": 0, "node": 0, "host": 0}, FOUR, MAX_CHANNELS),
    ],
)
def test_cameras_fit_until_the_first_thing_runs_out(change, limits, fit):
    used = Usage(1, cameras=2, decoders=0.2, node=0.2, host=0.4)._replace(**change)
    assert cameras_that_fit(used, limits) == pytest.approx(fit)


def load_after(costs, cameras=1, files=0, window=None, **channel):
    """Each camera takes each of `costs` for a second."""
    window, online = window or LoadWindow(FOUR), [Channel("c", **{"cpu_seconds": 0.0, **channel})] * cameras
    samples = [Usage(1, cameras, files, decoders=cameras * cost, host=cameras * cost) for cost in costs]
    return [window.add(sample, online) for sample in samples][-1]


def test_the_estimate_leaves_out_starts_and_holds_when_cameras_are_added():
    window = LoadWindow(FOUR)
    assert load_after([0.9, 0.9, *[0.25] * 20], window=window)["estimate"]["more"] == 13
    assert load_after([0.5, *[0.25] * 20], cameras=4, window=window)["estimate"]["more"] == 10


def test_dozing_cameras_are_judged_over_their_bursts():
    costs = [0.02] * 200 + [0.32] * 60 + [0.02] * 400
    assert load_after(costs, dozing=True)["estimate"] == {"cameras": 1, "more": 71, "cpus_each": 0.05, "seconds": 600}
    assert load_after(costs)["estimate"]["seconds"] == 60


@pytest.mark.parametrize(
    ("seconds", "case", "why"),
    [(4, {}, "few more"), (20, {"files": 1}, "files"), (20, {"cpu_seconds": None}, "release")],
)
def test_no_estimate_is_made_up(seconds, case, why):
    load = load_after([0.1] * seconds, **case)
    assert "estimate" not in load
    assert why in load["no_estimate"]


def test_nothing_more_fits_while_there_is_a_bottleneck():
    load = load_after([0.1] * 50 + [4] * 10)
    assert (load["bottleneck"], load["estimate"]["more"]) == ("decoding", 0)


def test_a_doze_is_published_at_once_and_opening_a_camera_is_not_its_cost():
    published, channel = [], Channel("gate")
    channels = Channels(lambda each: published.append(each.dozing))
    beats = [("starting", None, 1), ("online", False, 2), ("online", False, 2.1), ("online", True, 2.2)]
    for state, dozing, cpu in [*beats, ("offline", True, 2.3)]:
        channel.analysed += 5 * (channel.state == "online")
        channels.update(channel, Heartbeat(state, "", "software", Counters(), "", dozing, cpu))
    assert published == [None, False, True, False]
    assert channel.timings.milliseconds() == {"decode": 20}
    assert channels.decoder_seconds == pytest.approx(0.3)
    for _ in range(100):
        channel.timings.fade()
    assert channel.timings.milliseconds() == {}


@pytest.mark.parametrize(
    "cgroups",
    [
        {
            "proc/self/cgroup": "0::/site/node",
            "sys/fs/cgroup/site/node/cpu.max": "max 100000",
            "sys/fs/cgroup/site/cpu.max": "150000 100000",
            "sys/fs/cgroup/site/cpu.stat": "usage_usec 7000000\nuser_usec 1",
            "sys/fs/cgroup/cpu.max": "400000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/x\n2:cpu,cpuacct:/docker/1\n0::/",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "150000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/cpuacct/cpuacct.usage": "7000000000",
        },
    ],
)
def test_processors_follow_the_affinity_the_siblings_and_the_tightest_quota(tmp_path, cgroups):
    siblings = {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 2},{n % 2 + 2}" for n in range(4)
    }
    stat = "cpu 9 9 9 9 9\n" + "".join(f"cpu{n} 1 1 1 {100 * (n + 1)} 10 1 1 1\n" for n in range(4))
    for name, text in {**cgroups, **siblings, "proc/stat": stat}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    found = Processors({0, 1, 2}, tmp_path)
    assert (found.threads, found.cores, found.quota.cpus, found.quota.used_seconds()) == (3, 2, 1.5, 7)
    assert found.idle_seconds() == 630 / os.sysconf("SC_CLK_TCK")


def test_a_kernel_that_says_nothing_has_no_quota(tmp_path):
    found = Processors({0, 1}, tmp_path)
    assert (found.cores, found.quota, found.idle_seconds()) == (2, None, None)
