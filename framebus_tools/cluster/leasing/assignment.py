"""The rule for which host should have which camera. Each host works it out alone, and takes its own part.

So it must give the same answer on every host, and keep giving it while the hosts carry it out.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from fractions import Fraction
from itertools import chain, repeat

from common.bus.protocol import MAX_CHANNELS
from framebus_tools.cluster.records import Beat


def assign(cameras: Collection[str], hosts: Mapping[str, Beat], owners: Mapping[str, str]) -> dict[str, str]:
    """Each camera's host, leaving out those that none has room for. As few as possible leave their `owners`."""
    ordered = sorted(cameras)
    room = shares(len(cameras), hosts, Counter(owners.get(camera, "") for camera in ordered))
    plan, loose = {}, []
    for camera in ordered:
        if room.get(owner := owners.get(camera, "")):
            plan[camera] = owner
            room[owner] -= 1
        else:
            loose.append(camera)
    places = chain.from_iterable(repeat(host, room[host]) for host in sorted(hosts))
    return plan | dict(zip(loose, places, strict=False))


def shares(cameras: int, hosts: Mapping[str, Beat], held: Mapping[str, int]) -> dict[str, int]:
    """Within one of each host's exact share. Those that already hold one more than its whole part keep it."""
    exact = _exact_shares(cameras, hosts)
    whole = {host: int(share) for host, share in exact.items()}
    open_ended = [host for host in hosts if exact[host] > whole[host]]
    open_ended.sort(key=lambda host: (held.get(host, 0) <= whole[host], whole[host] - exact[host], host))
    for host in open_ended[: cameras - sum(whole.values())]:
        whole[host] += 1
    return whole


def most_for(host: Beat) -> int:
    return min(each for each in (host.capacity, host.limit, MAX_CHANNELS) if each is not None)


def _exact_shares(cameras: int, hosts: Mapping[str, Beat]) -> dict[str, Fraction]:
    """In proportion to their capacities. A host with none weighs as much as the largest."""
    largest = max((beat.capacity for beat in hosts.values() if beat.capacity), default=1)
    weights = {host: beat.capacity or largest for host, beat in hosts.items()}
    exact, left, weight = {}, Fraction(cameras), sum(weights.values())
    for host in sorted(hosts, key=lambda host: Fraction(most_for(hosts[host]), weights[host])):  # first to be full
        exact[host] = min(left * weights[host] / weight, Fraction(most_for(hosts[host])))
        left, weight = left - exact[host], weight - weights[host]
    return exact
