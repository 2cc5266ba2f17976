import functools
import hashlib
import http.server
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from common.errors import FramebusError
from infer_node.models.files.download import RemoteFile, download
from tests.support.media import assert_published_boxes, cars, vehicle_model

CONTENT = bytes(range(256)) * 4096
FILE = RemoteFile("weights.bin", len(CONTENT), hashlib.sha384(CONTENT).hexdigest())


@pytest.fixture
def server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

    (tmp_path / "www").mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "www")) as server:
        server.requests, server.root, server.url = [], tmp_path / "www", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_rivals_download_a_file_once_and_show_progress(server, tmp_path, capfd):
    (server.root / FILE.name).write_bytes(CONTENT)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: download(FILE, server.url, tmp_path / "cache"), range(4)))
    assert (tmp_path / "cache" / FILE.name).read_bytes() == CONTENT
    assert server.requests == ["/weights.bin"]
    assert "1.0/1.0 MB" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("served", "complaint"),
    [
        (CONTENT[::-1], "wrong checksum"),
        (CONTENT[:1000], "only 1000 of"),
        (CONTENT * 2, "wrong checksum"),
        (None, "not found"),
    ],
    ids=["altered", "short", "long", "missing"],
)
def test_a_bad_download_leaves_nothing_in_the_cache(server, tmp_path, served, complaint):
    if served:
        (server.root / FILE.name).write_bytes(served)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/tmpx1y2z3").write_bytes(b"from a download that was killed")
    with pytest.raises(FramebusError, match=complaint):
        download(FILE, server.url, tmp_path / "cache")
    assert os.listdir(tmp_path / "cache") == [".lock"]


def test_a_catalogue_name_is_fetched_once_and_then_works_offline(server, analyse, tmp_path):
    shutil.copytree(vehicle_model().parent, server.root / "vehicle-detection-0200")
    options = "-m", "vehicle-detection-0200", "--model-mirror", server.url, "--cache-dir", tmp_path / "cache"
    for _ in range(2):
        results = analyse("-i", cars(), "-fr", 2, *options).results
        assert_published_boxes(results)
        assert results[0]["objects"][0]["label"] == "vehicle"
        assert len(server.requests) == 2
