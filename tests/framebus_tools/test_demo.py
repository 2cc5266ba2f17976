import socket

import pytest
from PIL import Image


def test_the_demo_finds_bicycles_with_detr_and_leaves_a_picture(start, tmp_path, request):
    cache = request.config.cache.mkdir("models")  # 167 MB, so it is kept between runs
    if not (cache / "models/detr-resnet-50/config.json").exists():
        try:
            socket.getaddrinfo("huggingface.co", 443)
        except OSError:
            pytest.skip("needs huggingface.co, to download detr-resnet-50")
    demo = start("demo", "--cache-dir", cache, "-bs", 2).wait(seconds=280)
    lines = [line for line in demo.stdout.splitlines() if line.startswith("channel")]
    assert len(lines) == 100
    assert all(sum(label in line for line in lines) > 10 for label in ("person", "bicycle", "car"))
    with Image.open(tmp_path / "demo.jpg") as picture:
        assert picture.size == (1280, 544)
