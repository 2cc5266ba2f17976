"""The rule for who takes which camera, and hosts that follow it in a simulation."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from framebus_tools.cluster.leasing.assignment import assign, most_for
from framebus_tools.cluster.records import Beat
from testkit.cluster_simulation import Simulation

NAMES = "abcdefg"
beats = st.builds(Beat, st.just(""), st.just("ready"), st.just(""), *[st.none() | st.integers(1, 30)] * 2)
any_hosts = st.dictionaries(st.sampled_from(NAMES), beats)
any_owners = st.lists(st.sampled_from(["", *NAMES]), max_size=60).map(
    lambda hosts: dict(zip(map(str, range(60)), hosts, strict=False))
)


def hosts_with(*capacities):
    return {name: Beat(name, "ready", "", capacity) for name, capacity in zip(NAMES, capacities, strict=False)}


@pytest.mark.parametrize(
    ("cameras", "capacities", "loads"),
    [
        (9, [None, None, None], [3, 3, 3]),
        (10, [None, None, None], [4, 3, 3]),
        (12, [10, 20, 30], [2, 4, 6]),
        (100, [2, 3], [2, 3]),
        (30, [2, 4, None], [2, 4, 24]),
        (5, [2, 4, None], [1, 2, 2]),
        (3000, [None, None], [1024, 1024]),
        (3, [], []),
    ],
)
def test_capacity_caps_and_weights_a_host(cameras, capacities, loads):
    plan = Counter(assign(list(map(str, range(cameras))), hosts := hosts_with(*capacities), {}).values())
    assert [plan[name] for name in hosts] == loads


@given(any_hosts, any_owners)
def test_no_host_is_overfull_and_no_camera_is_left_while_there_is_room(hosts, owners):
    loads = Counter(assign(owners, hosts, owners).values())
    assert all(load <= most_for(hosts[host]) for host, load in loads.items())
    assert loads.total() == min(len(owners), sum(map(most_for, hosts.values())))


@given(st.integers(1, 7), any_owners)
def test_equal_hosts_are_within_one_by_the_fewest_moves(count, owners):
    plan, held = assign(owners, hosts := hosts_with(*[None] * count), owners), Counter(owners.values())
    loads, (each, extra) = Counter(plan.values()), divmod(len(owners), count)
    assert {loads[host] for host in hosts} <= {each, each + 1}
    can_stay = sum(min(held[host], each) for host in hosts) + min(extra, sum(held[host] > each for host in hosts))
    assert sum(plan[camera] == host for camera, host in owners.items()) == can_stay


@given(any_hosts, any_owners, st.randoms())
def test_the_plan_is_the_same_in_any_order_and_while_it_is_carried_out(hosts, owners, chance):
    plan = assign(owners, hosts, owners)
    partly = owners | {camera: host for camera, host in plan.items() if chance.random() < 0.5}
    shuffled = dict(chance.sample(sorted(hosts.items()), len(hosts)))
    assert assign(chance.sample(sorted(owners), len(owners)), shuffled, partly) == plan


def settled(cameras, hosts, seed=0):
    world = Simulation(cameras, seed)
    names = [world.join() for _ in range(hosts)]
    world.run(10)
    assert sorted(world.running().elements()) == sorted(world.cameras)
    return world, [world.hosts[name] for name in names]


def darkest(world, seconds):
    """The longest time for which each camera had no host that gave results."""
    dark, longest = Counter(), Counter()
    for _ in range(2 * seconds):
        world.run(0.5)
        dark = Counter({camera: dark[camera] + 0.5 for camera in set(world.cameras) - world.running().keys()})
        longest |= dark
    return longest


@pytest.mark.parametrize("seed", range(5))
def test_only_a_dead_hosts_cameras_pause_and_none_does_in_a_rolling_upgrade(seed):
    world, (first, *others) = settled(20, 4, seed)
    del world.hosts[first.member.host]
    dark = darkest(world, 15)
    assert dark.keys() == first.member.held.keys()
    assert max(dark.values()) <= 8.5
    for host in others:
        world.stop(host.member.host)
        assert not darkest(world, 6)
        assert host.member.host not in world.hosts
        world.join(site="newer")
        assert not darkest(world, 8)
    assert sorted(world.loads()) == [6, 7, 7]


@pytest.mark.parametrize("seconds", [1, 3, 5, 8, 60])
@pytest.mark.parametrize("loses_data", [False, True])
def test_nothing_moves_while_nats_is_away_even_if_hosts_return_one_by_one(seconds, loses_data):
    world, hosts = settled(9, 3)
    before, world.is_up = [dict(host.member.held) for host in hosts], False
    world.run(seconds)
    world.is_up, hosts[0].is_cut_off = True, not loses_data and seconds > 2
    if loses_data:
        world.wipe()
    world.run(3)
    hosts[0].is_cut_off = False
    assert not darkest(world, 20)
    assert [host.member.held for host in hosts] == before


def test_a_host_that_was_cut_off_runs_on_and_lets_go_when_it_returns():
    world, (host, *_) = settled(9, 3)
    terms, host.is_cut_off = {camera: lease.term for camera, lease in host.member.held.items()}, True
    assert not darkest(world, 20)
    assert {camera for camera, hosts in world.running().items() if hosts == 2} == terms.keys()
    host.is_cut_off = False
    assert not darkest(world, 10)
    assert (set(world.running().values()), world.loads()) == ({1}, [3, 3, 3])
    assert min(lease.term for lease in host.member.held.values()) > max(terms.values())


def test_cameras_with_no_room_are_named_by_one_host_until_there_is_room():
    world = Simulation(7)
    world.join(2), world.join(3)
    world.run(10)
    named = [camera for host in world.hosts.values() for camera in host.member.unassigned]
    assert sorted([*named, *world.running()]) == world.cameras
    assert len(named) == 2
    world.join(5)
    world.run(10)
    assert len(world.running()) == 7
    assert not any(host.member.unassigned for host in world.hosts.values())


def test_hosts_whose_sites_differ_run_every_camera_of_either_and_do_not_fight():
    world, (edited, *_) = settled(9, 3)
    edited.cameras, edited.beat = [*world.cameras, "new"], replace(edited.beat, site="edited")
    claims = world.claims
    assert not darkest(world, 30)
    assert (world.claims - claims, "new" in edited.member.held) == (1, True)


@pytest.mark.parametrize("seed", range(25))
def test_after_any_mix_of_faults_each_camera_has_one_host_and_nothing_more_moves(seed):
    chance, (world, _) = random.Random(seed), settled(23, 4, seed)
    for _ in range(25):
        host = world.hosts.get(chance.choice([*world.hosts, None]))
        match chance.randrange(8) if host else 0:
            case 0 | 1:
                world.join()
            case 2:
                del world.hosts[host.member.host]
            case 3:
                world.stop(host.member.host)
            case 4:
                host.is_cut_off = not host.is_cut_off
            case 5:
                world.is_up = not world.is_up
            case 6:
                world.wipe()
            case 7 if host.beat.state != "leaving":
                host.beat = replace(host.beat, state=chance.choice(["stuck", "ready"]))
        world.run(chance.choice([0.5, 2, 7]))
    world.is_up = True
    world.join()
    for host in world.hosts.values():
        host.is_cut_off, host.beat = False, replace(host.beat, state=host.beat.state.replace("stuck", "ready"))
    world.run(20)
    assert sorted(world.running().elements()) == sorted(world.cameras)
    assert max(world.loads()) - min(world.loads()) <= 1
    claims = world.claims
    world.run(20)
    assert world.claims == claims
