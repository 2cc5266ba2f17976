"""The bridge's rules, against a simulated broker."""

import json
import os
import random

import pytest

from tests.support.mqtt import Camera, Site, entities, event, untruths
from tests.support.mqtt_simulation import Host, Simulation, message

SEEDS = int(os.environ.get("MIX_SEEDS", 12))
SETTLED = 30


def site(*names):
    return Site({name: Camera() for name in names})


def started(*hosts):
    return Simulation(*hosts).run(10)


def status(world, channel):
    return json.loads(world.retained[f"framebus/{channel}/status"])


def withdrawn(world):
    return {topic for topic, payload in world.log if topic.endswith("/config") and not payload}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_after_any_mix_of_faults_the_retained_values_are_true_and_no_event_is_lost_or_triggers_twice(seed):
    """Two bridges, as in Compose on two hosts. Each site keeps its first camera.

    A removed camera may stay if its record came from a bridge that was already dead, and so unknown to its successor.
    """
    chance, sites = random.Random(seed), [site("a.0", "a.1", "a.2"), site("b.0", "b.1")]
    world = started(*(Host(name, [each]) for name, each in zip("ab", sites, strict=True)))
    saved, ever, removed, owed = {}, {"a.0", "a.1", "a.2", "b.0", "b.1"}, set(), {"a": [], "b": []}
    for step in range(30):
        host = chance.choice(world.hosts)
        (place,) = host.sites
        camera = place.cameras[name := chance.choice(list(place.cameras))]
        match chance.randrange(15):
            case 0:
                world.is_stalled = not world.is_stalled
            case 1:
                world.hold(host)
            case 2:
                host.hang_up()
            case 3:
                world.release()
            case 4:
                saved = dict(world.retained)
            case 5:
                world.stop_broker(saved := chance.choice([{}, saved, dict(world.retained)]))
            case 6 | 7:
                chance.choice([host.kill, host.start])()
                owed[host.name] = []
            case 8:
                place.is_up = False
            case 9:
                place.restart()
            case 10:
                camera.state = chance.choice(["online", "offline", "starting", "failed"])
            case 11:
                camera.zones, camera.lines = (
                    chance.choice([(), ("yard",), ("yard", "é/#")]),
                    chance.choice([(), ("x",)]),
                )
            case 12 if not name.endswith("0"):
                place.remove(name)
                removed.add(name)
            case 13:
                place.cameras[new := f"{host.name}.{step + 3}1"] = Camera()
                ever.add(new)
        camera.total += 1
        if host.bridge:
            host.bridge.note(message("event", name, event(str(step))), world.now)
            owed[host.name].append(str(step))
        world.run(chance.choice([0.5, 1, 3, 15]))
        world.is_up |= chance.random() < 0.5

    world.is_up, world.is_stalled = True, False
    world.release()
    for host in world.hosts:
        host.bridge or host.start()
    assert untruths(world.run(30).retained, sites, ever - removed) == []
    for place in sites:
        place.is_up or place.restart()
    records = {name: json.loads(world.retained.get(f"framebus/{name}/bridge", "{}")) for name in removed}
    unclaimed = {
        name for name in removed if world.late.get(f"framebus/{name}/bridge", "") == records[name].get("bridge")
    }
    assert set(untruths(world.run(SETTLED).retained, sites, ever)) <= {f"{name}: withdrawn" for name in unclaimed}

    kept = [name.replace(".", "-2e") for name in ever - removed]
    assert [topic for topic in withdrawn(world) for name in kept if f"/{name}_connectivity/" in topic] == []
    events, triggers = ([json.loads(p)["id"] for t, p in world.log if t.endswith(k)] for k in ("/event", "/trigger"))
    assert {*owed["a"], *owed["b"]} <= set(events)
    assert len(triggers) == len(set(triggers))
    world.log.clear()
    assert {topic.rpartition("/")[2] for topic, _ in world.run(12).log} == {"heartbeat", "status"}


def test_a_status_is_sent_at_once_for_news_and_every_ten_seconds_for_its_counters():
    world = started(Host("a", [place := site("gate")]))
    world.log.clear()
    assert len(world.run(60).sent("framebus/gate/status")) == 6
    assert world.sent("framebus/gate/count") == []
    place.cameras["gate"].state = "offline"
    assert status(world.run(1), "gate")["state"] == "offline"


def test_only_the_latest_value_waits_for_a_stalled_broker():
    world = started(Host("a", [place := site("gate")]))
    world.is_stalled, world.log = True, []
    for place.cameras["gate"].total in range(1, 21):
        world.run(1)
    world.is_stalled = False
    assert [json.loads(each)["zones"]["yard"]["enter"] for each in world.run(2).sent("framebus/gate/count")] == [1, 20]


@pytest.mark.parametrize(("state", "final"), [("online", "offline"), ("failed", "failed"), ("ended", "ended")])
@pytest.mark.parametrize("bridge_restarts", [False, True])
def test_a_node_that_is_away_makes_its_cameras_offline_and_withdraws_nothing(state, final, bridge_restarts):
    away = Site({"gate": Camera(state)})
    world = started(host := Host("a", [away, site("hall")]))
    away.is_up = False
    bridge_restarts and host.start()
    assert (status(world.run(SETTLED), "gate")["state"], withdrawn(world)) == (final, set())
    assert (world.retained["framebus/gate/availability"], len(entities(world.retained, "gate"))) == (b"offline", 7)


def test_what_an_earlier_release_left_is_corrected_unless_it_is_still_being_written():
    world = Simulation(Host("a", [site("hall")]))
    for name in "dead", "living":
        world.publish(f"framebus/{name}/availability", b"online", retain=True)
    world.publish("framebus/dead/status", b'{"state":"online","decoded":7}', retain=True)
    world.publish("framebus/junk/status", b"[\xff", retain=True)
    for second in range(30):
        world.run(1).publish("framebus/living/status", b'{"state":"online","seq":%d}' % second, retain=True)
    assert [world.sent(f"framebus/{name}/availability")[1:] for name in ("dead", "living")] == [[b"offline"], []]
    assert status(world, "dead") == {"state": "offline", "decoded": 7, "reason": "no bridge hears from its node"}


@pytest.mark.parametrize("split", ["hosts", "channels"])
def test_a_bridge_leaves_anothers_cameras_alone_while_that_runs_and_never_withdraws_them(split):
    both = site("gate", "hall")
    ours, theirs = {
        "hosts": (Host("a", [site("gate")]), Host("b", [site("hall")])),
        "channels": (Host("a", [both], channel=("gate",)), Host("b", [both], channel=("hall",))),
    }[split]
    world = started(ours, theirs)
    ours.start()
    world.run(20).is_stalled = True
    world.run(60).is_stalled = False
    assert world.run(20).sent("framebus/hall/availability") == [b"online"]
    assert world.sent(theirs.bridge.presence) == [b"online"]
    theirs.kill()
    world.run(SETTLED)
    assert [world.retained[f"framebus/{each}availability"] for each in ("", "hall/")] == [b"online", b"offline"]
    assert withdrawn(world) == set()


@pytest.mark.parametrize("bridges", [1, 2])
def test_a_camera_that_moves_to_another_node_stays_announced_and_online(bridges):
    old, new = site("gate", "yard"), site("hall")
    world = started(*([Host("a", [old, new])] if bridges == 1 else [Host("b", [old]), Host("a", [new])]))
    new.cameras["gate"] = Camera()
    world.run(3)
    old.remove("gate", repeats=60)
    assert untruths(world.run(80).retained, [old, new], ["gate"]) == ["presences"] * (bridges == 1)
    assert withdrawn(world) == set()


def test_two_bridges_with_the_same_camera_do_not_fight_and_trigger_once():
    place = site("gate")
    world = started(Host("a", [place]), Host("b", [place]))
    world.log.clear()
    for host in world.hosts:
        host.bridge.note(message("event", "gate", event("1")), world.now)
    assert [len(world.run(10).sent(f"framebus/gate/{kind}")) for kind in ("trigger", "bridge")] == [1, 0]


@pytest.mark.parametrize(
    ("before", "after", "bridge_is_down"),
    [(["gate", "hall"], ["hall"], False), (["gate", "hall"], ["hall"], True), (["gate"], ["renamed"], False)],
)
def test_a_camera_that_is_removed_while_its_node_is_down_is_withdrawn(before, after, bridge_is_down):
    world = started(host := Host("a", [place := site(*before)]))
    host.bridge.note_snapshot("gate", b"jpeg")
    place.is_up = False
    bridge_is_down and host.start()
    place.cameras = site(*after).cameras
    place.restart()
    assert untruths(world.run(20).retained, [place], before + after) == []
    left = {topic.removeprefix("framebus/gate/"): each for topic, each in world.retained.items() if "gate" in topic}
    assert (left.keys(), json.loads(left["count"])["zones"]) == ({"availability", "status", "count"}, {})
    assert status(world, "gate").items() >= {"state": "ended", "removed": True}.items()


@pytest.mark.parametrize("has_site_file", [False, True])
def test_a_node_that_runs_without_a_camera_does_not_remove_it(has_site_file):
    """Its decoder may be late, a tracker may leave it out, or someone may try a clip on the same endpoint."""
    world = started(host := Host("a", [place := site("gate", "hall")], has_site_file=has_site_file))
    place.is_up = False
    host.sites.append(site("hall", "0"))
    assert withdrawn(world.run(60)) == set()
    assert json.loads(world.retained["framebus/gate/count"])["zones"].keys() == {"yard"}


@pytest.mark.parametrize("restarts", [0, 1, 2])
def test_taking_over_one_camera_of_a_dead_host_leaves_its_others_announced(restarts):
    world = started(ours := Host("a", [place := site("gate", "yard")]), dead := Host("b", [site("dock", "hall")]))
    dead.kill()
    place.cameras["dock"] = Camera()
    for _ in range(restarts):
        ours.start()
        world.run(SETTLED)
    assert withdrawn(world.run(SETTLED)) == set()


def test_a_camera_that_has_moved_is_not_withdrawn_when_its_new_bridge_dies():
    world = started(Host("a", [old := site("gate", "yard")]), new := Host("b", [site("hall")]))
    new.sites[0].cameras["gate"] = Camera()
    world.run(3)
    old.remove("gate")
    world.run(60)
    new.kill()
    assert withdrawn(world.run(SETTLED)) == set()


def test_a_silent_channel_keeps_the_reason_for_which_it_was_offline():
    world = started(Host("a", [place := Site({"gate": Camera("offline")})]))
    before, place.is_up = status(world, "gate")["reason"], False
    assert status(world.run(10), "gate")["reason"] == before


def test_a_replay_starts_no_automation_and_feeds_no_counter():
    world = started(host := Host("a", [Site({"gate": Camera()}, node="replay-1")]))
    host.bridge.note(message("event", "gate", event("1")), world.now)
    assert [len(world.run(2).sent(f"framebus/gate/{kind}")) for kind in ("event", "trigger")] == [1, 0]
    assert json.loads(world.retained["framebus/gate/bridge"]).items() >= {"online": True, "counted": False}.items()


def test_leftovers_are_corrected_where_the_login_may_not_use_the_heartbeat():
    world = Simulation(host := Host("a", [site("hall")]))
    host.bridge.subscriptions.remove("framebus/heartbeat")
    world.publish("framebus/dead/availability", b"online", retain=True)
    assert world.run(SETTLED).retained["framebus/dead/availability"] == b"offline"


def test_home_assistants_birth_brings_every_config_again_and_the_withdrawals_that_it_would_have_missed():
    world = started(host := Host("a", [place := site("gate", "hall"), away := site("yard")]))
    away.is_up = False
    host.start()
    world.run(20).publish("homeassistant/status", b"offline")
    place.remove("gate")
    assert withdrawn(world.run(20)) == set()
    configs, world.log = [topic for topic in world.retained if topic.endswith("/config")], []
    world.publish("homeassistant/status", b"online")
    assert sorted(topic for topic, _ in world.run(5).log if topic.endswith("/config")) == sorted(configs)
    assert [len(entities(world.retained, name)) for name in ("gate", "hall", "yard")] == [0, 7, 7]


def test_a_silent_cameras_device_stays_deleted_when_the_user_deletes_it():
    world = started(Host("a", [place := site("gate")]))
    place.is_up = False
    for topic in [topic for topic in world.run(5).retained if topic.endswith("/config")]:
        world.publish(topic, b"", retain=True)
    assert entities(world.run(20).retained, "gate") == {}


def test_a_login_that_may_only_publish_still_gets_true_values():
    world = Simulation(Host("a", [place := site("gate", "hall")]))
    world.echoes = False
    world.run(10)
    place.remove("hall")
    assert untruths(world.run(10).retained, [place], ["gate", "hall"]) == []
    place.is_up = False
    assert untruths(world.run(5).retained, [place], ["gate"]) == []
