import pytest

from decoder_node.source import split_inputs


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
