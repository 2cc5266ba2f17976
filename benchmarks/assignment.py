"""Simulates the rule by which a cluster's hosts take cameras. NATS is a dictionary, and a camera opens in 2 s."""

from collections.abc import Callable

import click

from testkit.cluster_simulation import Simulation

_QUIET_SECONDS = 7  # longer than it takes to give a host up


def row(world: Simulation, name: str, change: Callable[[], object]) -> str:
    since, claims = world.now, world.claims
    change()
    while world.now - max(since, world.changed_at) < _QUIET_SECONDS:
        world.run(1)
    running, loads = world.running(), world.loads()
    if sorted(running.elements()) != sorted(world.cameras) or max(loads) - min(loads) > 1:
        raise click.ClickException(f"{name}: the cameras are not spread evenly, with one host each")
    peak = max(writes for second, writes in world.writes.items() if second >= since)
    return f"| {name} | {max(0.0, world.changed_at - since):g} s | {world.claims - claims:,} | {peak:,} |"


@click.command(help=__doc__)
@click.option("--hosts", default=100)
@click.option("--cameras", default=10_000)
def main(hosts: int, cameras: int) -> None:
    world = Simulation(cameras)

    def outage() -> None:
        world.is_up = False
        world.run(30)
        world.is_up, world.changed_at = True, 0.0
        world.run(_QUIET_SECONDS)

    print("| Change | Settled after | Cameras taken | Most writes a second |\n|---|---|---|---|")
    changes: dict[str, Callable[[], object]] = {
        "All start at once": lambda: [world.join() for _ in range(hosts)],
        "None": lambda: None,
        "One host is killed": world.hosts.popitem,
        "One joins": world.join,
        "One is stopped": lambda: world.stop(min(world.hosts)),
        "A tenth are killed": lambda: [world.hosts.popitem() for _ in range(hosts // 10)],
        "NATS is away for 30 s": outage,
    }
    for name, change in changes.items():
        print(row(world, name, change), flush=True)
    print(f"\nA host takes {1000 * world.step_seconds / world.steps:.0f} ms of CPU time to decide.")


if __name__ == "__main__":
    main()
