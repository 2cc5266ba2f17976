"""A cluster's address, and how a reader follows terms."""

import pytest

from framebus import NatsLogin, Subscriber
from framebus.checks import checked_message
from framebus.cluster.address import Cluster, split_endpoints, subject, topic_of
from framebus.cluster.terms import Terms
from tests.support.cluster import Operator

BODIES = {
    "det": {"epoch": "e", "frame": 0, "pts": 0.0, "width": 1, "height": 1, "objects": []},
    "event": {"id": "i", "type": "cross", "name": "n", "track_id": 1, "label": "l", "box": [0, 0, 1, 1]},
    "status": dict.fromkeys(["reason", "decoder", "frames", "model"], "")
    | dict.fromkeys(["decoded", "analysed", "skipped", "dropped", "errors", "reconnects"], 0),
}


@pytest.mark.parametrize(
    ("address", "servers", "login"),
    [
        ("nats://a", "nats://a:4222", {}),
        (" NATS://a:1/, b ,tls://[::1]:3,c", "nats://a:1,nats://b:4222,tls://[::1]:3,tls://c:4222", {}),
        ("nats://me:p@ss/w%2Crd@a,b", "nats://a:4222,nats://b:4222", {"user": "me", "password": "p@ss/w,rd"}),
        ("nats://sesame@a", "nats://a:4222", {"token": "sesame"}),
    ],
)
def test_an_address_has_servers_and_a_login_that_is_never_shown(address, servers, login):
    cluster = Cluster.parse(address)
    assert (str(cluster), cluster.login) == (servers, NatsLogin(**login))
    assert "sesame" not in repr(cluster)
    assert "p@ss" not in repr(cluster)


@pytest.mark.parametrize(
    "address", ["a:4222", "nats://", "nats://a:0", "nats://a:99999", "nats://me:sesame", "nats://a,"]
)
def test_a_wrong_address_is_not_quoted(address):
    with pytest.raises(ValueError, match=r"^a cluster's address is nats://HOST\[:PORT\], with commas between servers$"):
        Cluster.parse(address)


def test_a_comma_in_a_password_is_not_taken_for_a_server():
    with pytest.raises(ValueError, match="%2C for a comma"):
        Cluster.parse("nats://me:1234,xy@host")


@pytest.mark.parametrize("option", ["creds", "ca", "cert"])
def test_a_missing_file_is_an_error_at_once(option):
    with pytest.raises(ValueError, match=r"cannot read the NATS .*: No such file"):
        Subscriber("nats://127.0.0.1:1", nats=NatsLogin(**{option: "missing"}))


@pytest.mark.parametrize(
    ("damage", "part"),
    [
        (lambda text: text[text.index("-----BEGIN USER") :], "JWT"),
        (lambda text: text[: text.index("-----BEGIN USER")], "seed"),
        (lambda text: text[:-40], "seed"),
        (lambda text: text.replace("\nSU", "\nSA"), "seed"),
    ],
)
def test_a_damaged_creds_file_is_an_error_at_once(tmp_path, damage, part):
    (file := tmp_path / "user.creds").write_text(damage(Operator().creds()))
    with pytest.raises(ValueError, match=f"^the NATS credentials file has no valid user's {part}$"):
        Subscriber("nats://127.0.0.1:1", nats=NatsLogin(creds=file))


def test_servers_stay_together_after_a_split_at_commas_and_a_dot_is_a_tilde():
    assert split_endpoints(["tcp://x:1", "nats://a", "b:1", "ipc://y"]) == ("nats://a,b:1", ["tcp://x:1", "ipc://y"])
    assert subject("det", "a.b") == "framebus.det.a~b"
    assert topic_of("framebus.det.a~b") == b"det/a.b/"


@pytest.mark.parametrize(
    "story",
    [
        # What, its term, its time, and whether it is passed on. It arrives at that time, or with the one before.
        [
            ("det", 1, 0, True),
            ("starting", 2, 1, False),
            ("det", 1, 1, True),
            ("det", 2, 2, True),
            ("det", 1, 2, False),
        ],
        [("det", 1, 0, True), ("starting", 2, 6, True), ("det", 1, 7, False), ("online", 1, 7, False)],
        [("det", 1, 0, True), ("online", 2, 1, False), ("det", 1, 1, True), ("offline", 2, 4, True)],
        [("online", 1, 0, True), ("online", 2, 1, True), ("offline", 1, 1, False)],
        [("det", 2, 10, True), ("event", 1, 9, True), ("event", 1, 10, False), ("event", 2, 11, True)],
        [("det", 2, 0, True), ("det", 1, 29, False), ("det", 1, 31, True)],
        [("det", 2, 0, True), ("det", None, 0, True)],
    ],
)
def test_a_reader_follows_the_highest_term_that_shows_work(story):
    terms, now = Terms(), 0
    for seq, (what, term, time, is_passed_on) in enumerate(story):
        kind, now = what if what in BODIES else "status", max(now, time)
        head = {"channel": "gate", "node": f"n{term}", "seq": seq, "term": term, "time": time, "state": what}
        message = checked_message(kind, BODIES["det"] | BODIES[kind] | head)
        assert terms.admits(message, now) is is_passed_on, seq
        assert terms.admits(message, now) is (term is None)
