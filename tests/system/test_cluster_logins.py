"""Passwords, TLS, .creds files and permissions, with a real NATS server."""

import json
import re
import subprocess
import time

import psutil
import pytest

from framebus import NatsLogin, Preview, Subscriber
from testkit.cameras import free_port
from testkit.nats import NatsServers
from tests.support.cluster import Operator, as_user, manuals_users, wait_for_crossings
from tests.support.mqtt import Mosquitto
from tests.support.processes import get, program, title, wait_for


def test_a_login_and_tls_work_and_stay_out_of_logs_and_of_nats(cluster, start, tmp_path):
    command = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=nats"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    cert, key, password = tmp_path / "cert.pem", tmp_path / "key.pem", "sésame@/:#1"
    config = f'authorization {{user: me, password: "{password}"}}\n'
    config += f'tls {{cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true}}'
    site = cluster(1, 1, config, password="of-the-camera", user="admin")
    site.nats.start()
    (tmp_path / "password").write_text(f"{password}\r\n", "utf-16")
    tls = "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key
    address, run = site.nats.address, ("run", "-c", "site.yaml", "--track", "--cluster")
    host = start(*run, address.replace("//", f"//me:{password}@"), *tls)
    with Subscriber(address, nats=NatsLogin(user="me", password=password, ca=cert, cert=cert, key=key)) as subscriber:
        assert subscriber.receive(60).channel == "cam.0"
    assert title(psutil.Process(host.pid)) == "framebus run"
    login = "--nats-user", "me", "--nats-password-file", "password"
    wait_for(lambda: "cam.0" in start("report", address, *login, *tls).wait().stdout)
    wrong = start(*run, address, "--nats-user", "me", *tls, env={"FRAMEBUS_NATS_PASSWORD": "sésame2"}).wait(2)
    assert re.fullmatch(
        r"framebus: error: cannot log in to NATS at nats://[\d.:]+: Authorization Violation\n", wrong.log
    )
    assert "Authorization Violation" in start("tail", address, "--nats-token", "wrong", *tls).wait(2).log
    assert "self-signed certificate" in start("status", address, *login).wait(2).log
    assert "sésame" not in host.log + wrong.log
    stored = b"".join(path.read_bytes() for path in site.nats.stores[0].rglob("*.blk"))
    assert b"roster.camera.cam=0" in stored
    assert not re.search(rb"of-the-camera|rtsp://|shuttle", stored)


def test_a_creds_file_logs_in_and_a_wrong_one_is_refused_and_not_quoted(cluster, start, tmp_path):
    operator = Operator()
    site = cluster(1, 1, operator.config)
    site.nats.start()
    address, creds, text = site.nats.address, tmp_path / "user.creds", operator.creds()
    creds.write_text(text, newline="\r\n")
    run = "run", "-c", "site.yaml", "--track", "--cluster", address
    host = start(*run, "--host-name", "attic", "--nats-creds", creds)
    with Subscriber(address, nats=NatsLogin(creds=creds)) as subscriber:
        assert subscriber.receive(60).channel == "cam.0"
    status = start("status", address, "--nats-creds", creds)
    wait_for(lambda: "cam.0" in start("report", address, "--nats-creds", creds).wait().stdout)
    assert re.search(r"attic +ready.*cam\.0 +online", status.wait().stdout, re.DOTALL)
    for command, wrong in [(run, Operator().creds()), (("report", address), operator.creds(exp=int(time.time()) - 9))]:
        (tmp_path / "wrong.creds").write_text(wrong)
        log = start(*command, "--nats-creds", "wrong.creds").wait(2).log
        assert log == f"framebus: error: cannot log in to NATS at {address}: Authorization Violation\n"

    creds.write_text(text[:100])
    site.nats.kill()
    site.nats.start()
    host.wait_for_log("the NATS credentials file has no valid user's JWT; trying again")
    creds.write_text(operator.creds())
    host.wait_for_log("connected to NATS")
    assert not re.search(r"eyJ|SU[A-Z2-7]{20}", host.log)


def test_the_manuals_permissions_are_enough_for_a_host_and_for_its_readers(cluster, start, spawn, tmp_path, caplog):
    site = cluster(1, 1, f"{manuals_users()}\nno_auth_user: reader", previews=True)
    site.nats.start()
    reader, port, broker = as_user("reader", site.nats), free_port(), Mosquitto(spawn, tmp_path).start()
    run = "run", "-c", "site.yaml", "--track", "--format=none", "--cluster", as_user("host", site.nats)
    lasting = [
        start(*run, "--keep-days", 1),
        start("view", reader, "--http", port),
        start("bridge", "--from", reader, "--broker", f"mqtt://127.0.0.1:{broker.port}"),
    ]
    wait_for_crossings(site, 1)
    status, report = start("status", reader), start("report", reader, "--format=json")
    with Subscriber(reader, topics=["det", "preview"]) as subscriber:
        assert next(each for each in subscriber.messages(30) if isinstance(each, Preview)).channel == "cam.0"
    wait_for(lambda: "middle" in get(port, "/history/events.csv")[1])
    count = wait_for(lambda: broker.retained().get("framebus/cam.0/count"))
    assert json.loads(count)["zones"]["yard"]["inside"] == 1
    assert broker.retained()["framebus/cam.0/availability"] == b"online"
    assert re.search(r"ready.*cam\.0 +online", status.wait().stdout, re.DOTALL)
    assert sum(row["count"] for row in json.loads(report.wait().stdout) if row["direction"]) >= 1
    assert "permission" not in caplog.text + "".join(each.log for each in lasting)
    assert "Violation" not in site.nats.stores[0].with_suffix(".log").read_text()


@pytest.mark.parametrize(
    ("command", "lacks", "status", "complaint"),
    [
        ("status", '"framebus.>", ', 2, "subscribe to framebus.det.*"),
        ("status", '"$JS.API.STREAM.INFO.*", ', 1, "publish on $js.api.stream.info.kv_framebus"),
        ("report", '"$JS.API.CONSUMER.CREATE.>", ', 2, "publish on $js.api.consumer.create.framebus_events"),
        ("report", ', "_INBOX.>"', 2, "subscribe to _inbox."),
        ("tail", '"framebus.>", ', None, "subscribe to framebus."),
        ("view", '"framebus.>", ', None, "subscribe to framebus."),
    ],
)
def test_a_reader_names_the_permission_that_it_lacks(start, tmp_path, command, lacks, status, complaint):
    program("nats-server")
    with NatsServers(tmp_path, 1, "".join(manuals_users().rsplit(lacks, 1)) + "no_auth_user: host") as nats:
        nats.start()
        nats.fill(1)
        process = start(command, as_user("reader", nats), *["--http", free_port()] * (command == "view"))
        wait_for(lambda: f"our NATS user has no permission to {complaint}" in process.log + process.stdout)
        assert process.wait(status) if status else process.popen.poll() is None
