import re
from urllib.request import urlopen

from PIL import Image

from tests.support.processes import wait_for


def test_the_demo_counts_with_detr_on_the_page_and_the_terminal_and_leaves_a_picture(start, tmp_path, detr_cache):
    demo = start("demo", "--cache-dir", detr_cache)
    address = re.search(r"open (http\S+)", demo.wait_for_log("open http").log)[1]
    wait_for(lambda: "ready" in demo.log, 120)
    with urlopen(f"{address}stream", timeout=60) as stream:
        assert b"event: picture\n" in stream
        assert any(b'"labels":{"person":{"in":1,"out":0}}' in line for line in stream)
    demo.wait(seconds=280)
    lines = [line for line in demo.stdout.splitlines() if line.startswith("channel")]
    assert len(lines) == 60
    assert all(sum(label in line for line in lines) > 10 for label in ("person", "bicycle", "car"))
    assert re.findall("Counted at (.*)", demo.stdout) == [  # as the clip shows
        "traffic, gap: 1 in, 0 out",
        "junction, kerb: 1 entered",
        "street, crossing: 1 in, 0 out",
        "pavement, path: 1 in, 0 out",
    ]
    with Image.open(tmp_path / "demo.jpg") as picture:
        assert picture.size == (1280, 544)
