import pytest

from common.errors import UsageError
from decoder_node.sources.source import Source, split_inputs


@pytest.mark.parametrize(
    ("value", "sources"),
    [
        ("a.mp4,b.mp4", ["a.mp4", "b.mp4"]),
        ("one, two.mp4", ["one, two.mp4"]),
        ("rtsp://u:a,b@host/x?y=1,2", ["rtsp://u:a,b@host/x?y=1,2"]),
        ("rtsp://a/x,rtsp://b/y", ["rtsp://a/x", "rtsp://b/y"]),
        ("rtsp://a/x,a.mp4", ["rtsp://a/x", "a.mp4"]),
        ("a.mp4,rtsp://a/x,y", ["a.mp4", "rtsp://a/x,y"]),
        ("a.mp4,", ["a.mp4"]),
    ],
)
def test_commas_split_only_what_is_no_path_and_no_address(value, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "one, two.mp4"):
        (tmp_path / name).touch()
    assert split_inputs(value) == sources


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://u:a@b@host/x",
        "rtsp://u:a#b@host/x",
        "rtsp://u:a/b?c@host/x",
        "rtsp://u:12/34@host/x",
        "rtsp://u:a@b/c@host",
    ],
)
def test_an_ambiguous_address_says_how_to_write_it(address):
    with pytest.raises(UsageError, match=r"--password.*%40"):
        Source.parse(address)


@pytest.mark.parametrize(
    ("address", "user", "password", "name", "locations"),
    [
        ("RTSP://u:a%40b@host:554/x?y", None, None, "rtsp://host:554", ["rtsp://u:a%40b@host:554/x?y"]),
        ("rtsp://[::1]/x", "me@home", "a/b", "rtsp://[::1]", ["rtsp://me%40home:a%2Fb@[::1]/x"]),
        ("rtsp://u@host", None, "a%40b", "rtsp://host", ["rtsp://u:a%2540b@host", "rtsp://u:a%40b@host"]),
        ("http://u:own@host/", "other", "other", "http://host", ["http://u:own@host/"]),
    ],
)
def test_a_login_is_encoded_once_and_never_shown(address, user, password, name, locations):
    source = Source.parse(address, user, password)
    assert (source.name, list(source.locations)) == (name, locations)
    assert "@" not in repr(source)
