"""What a released cluster left in NATS and in a host's spool is read, and goes on."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing

import msgpack
import msgspec
import pytest

from framebus.cluster.background import Background
from framebus_tools.cluster.access import ask, connector_for
from framebus_tools.cluster.events.ledger import Ledger
from framebus_tools.cluster.events.spool import FILE, open_spool
from framebus_tools.cluster.events.uploading import Uploader
from framebus_tools.cluster.jetstream import jetstream, open_bucket, open_streams
from framebus_tools.cluster.leasing import roster
from framebus_tools.settings import NatsSettings
from testkit.nats import NatsServers
from tests.support.media import RELEASED
from tests.support.processes import program, wait_for

STORED = msgpack.unpackb((RELEASED / "cluster/nats.msgpack").read_bytes())


@pytest.mark.parametrize("kind", ["host", "camera"])
def test_a_beat_and_a_lease_keep_all_their_fields(kind):
    entries = [(name.removeprefix("$KV.framebus."), data) for name, data in STORED if f".roster.{kind}." in name]
    assert len(entries) == 2
    for key, data in entries:
        assert json.loads(msgspec.json.encode(roster.decode(key, data))).items() >= json.loads(data).items()


def test_unsent_events_join_the_stored_ones_in_the_report_and_the_totals(start, tmp_path):
    program("nats-server")
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.executescript((RELEASED / "cluster/unsent.sql").read_text())

    async def restore(client):
        await asyncio.gather(open_bucket(js := jetstream(client)), open_streams(js, None))
        for name, data in STORED:
            headers = {"Nats-Msg-Id": msgpack.unpackb(data)["id"]} if name.startswith("framebus.event.") else None
            await js.publish(name, data, headers=headers)

    async def totals(client):
        entry = await (await open_bucket(jetstream(client))).get("totals.cam=0")
        return {(name, what): total for name, what, _, total in json.loads(entry.value)["counts"]}

    with NatsServers(tmp_path) as nats, open_spool(str(tmp_path), tmp_path, []) as spool:
        nats.start()
        ask(connector := connector_for(nats.address, NatsSettings()), restore)
        ledger = Ledger(spool)
        assert ledger.waiting
        with closing(Background(connector.keep_running(Uploader(ledger, dict, None).run))):
            wait_for(lambda: not ledger.due)
        rows = json.loads(start("report", nats.address, "--format=json").wait().stdout)
        for row, released in zip(rows, json.loads((RELEASED / "cluster/report.json").read_text()), strict=True):
            assert row.items() >= released.items()
        own = (each for each in nats.events() if each["channel"] == "cam.0")
        assert ask(connector, totals) == Counter((each["name"], each.get("direction") or each["type"]) for each in own)
