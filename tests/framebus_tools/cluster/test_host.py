"""A host beside a real NATS server, with no node."""

import time
from types import SimpleNamespace

import pytest

from framebus_tools.cluster.host import open_host
from framebus_tools.cluster.leasing import sync
from framebus_tools.settings import ClusterSettings
from testkit.nats import NatsServers
from tests.support.processes import program, wait_for

SITE = SimpleNamespace(digest="3f41c2", cameras=())


@pytest.mark.parametrize("ahead", [-30, 30])
def test_a_host_says_when_its_clock_is_off_and_stops_when_it_is_set(tmp_path, monkeypatch, caplog, ahead):
    program("nats-server")
    clock = SimpleNamespace(monotonic=time.monotonic, time=lambda: time.time() + ahead)
    monkeypatch.setattr(sync, "time", clock)
    with NatsServers(tmp_path) as nats:
        nats.start()
        with open_host(ClusterSettings(cluster=nats.address, host_name="attic"), None, SITE) as host:
            wait_for(lambda: "the clock of host attic differs from NATS's" in caplog.text)
            wait_for(lambda: host._sync.said.skew == ahead)
            assert host.share.warning in caplog.text
            clock.time = time.time
            wait_for(lambda: not host.share.warning)


def test_a_host_names_each_kind_of_permission_that_it_lacks_once(tmp_path, caplog):
    program("nats-server")
    rules = '{publish: ["$JS.>"], subscribe: ["_INBOX.>"]}'
    with NatsServers(tmp_path, 1, f"authorization {{users: [{{user: a, password: b, permissions: {rules}}}]}}") as nats:
        nats.start()
        with open_host(ClusterSettings(cluster=nats.address, nats_user="a", nats_password="b"), None, SITE) as host:
            wait_for(lambda: "cannot write to the cluster" in caplog.text)
            assert not host.share.has_joined
    lacking = [each.partition("no permission to ")[2] for each in caplog.messages if "no permission" in each]
    assert sorted(each.partition(".roster")[0] for each in lacking) == [
        "publish on $kv.framebus",
        "publish on framebus-cluster.alive",
        "subscribe to framebus-cluster.previews",
    ]
