from PIL import Image


def test_the_demo_finds_bicycles_with_detr_and_leaves_a_picture(start, tmp_path, detr_cache):
    demo = start("demo", "--cache-dir", detr_cache, "-bs", 2).wait(seconds=280)
    lines = [line for line in demo.stdout.splitlines() if line.startswith("channel")]
    assert len(lines) == 100
    assert all(sum(label in line for line in lines) > 10 for label in ("person", "bicycle", "car"))
    with Image.open(tmp_path / "demo.jpg") as picture:
        assert picture.size == (1280, 544)
