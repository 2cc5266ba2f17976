"""Which model and filter each camera gets."""

import pytest

from framebus_tools.site.configuration import configure
from framebus_tools.site.reading import read_site
from framebus_tools.site.sharding import Shard


@pytest.fixture
def configured(tmp_path):
    def read(text, **given):
        (tmp_path / "site.yaml").write_text(text)
        site = read_site(str(tmp_path / "site.yaml"))
        return configure(site, given, Shard(0, 1)), site.complaints()

    return read


def test_only_the_tops_model_gets_the_tops_model_options(configured):
    configuration, complaints = configured(
        "model: top\nfamily: yolox\nthreshold: 0.2\nclasses: [cat]\ncameras:\n"
        "  plain: a.mp4\n"
        "  same: {source: a.mp4, model: top}\n"
        "  tuned: {source: a.mp4, input_size: 320}\n"
        "  other: {source: a.mp4, model: own, classes: []}\n"
    )
    found = {
        name: (each.model.model, each.model.family, each.model.input_size, each.filter.threshold, each.filter.classes)
        for name, each in configuration.analyses.items()
    }
    assert complaints == []
    assert found == {
        "plain": ("top", "yolox", None, 0.2, ("cat",)),
        "same": ("top", "yolox", None, 0.2, ("cat",)),
        "tuned": ("top", "yolox", "320", 0.2, ("cat",)),
        "other": ("own", None, None, 0.2, ()),
    }


def test_a_flag_replaces_the_tops_model_but_not_a_cameras(configured):
    configuration, _ = configured("model: top\ncameras: {a: a.mp4, b: {source: a.mp4, model: own}}", model="flag")
    assert [each.model.model for each in configuration.all_analyses] == ["flag", "flag", "own"]


@pytest.mark.parametrize(
    ("cameras", "complaint"),
    [
        ("{a: {source: a.mp4, model: own}}", None),
        ("{a: {source: a.mp4, model: own}, b: a.mp4}", "line 1: cameras.b needs a model"),
        ("{a: a.mp4}", "--model is missing"),
    ],
)
def test_the_top_needs_no_model_if_every_camera_has_one(configured, cameras, complaint):
    configuration, complaints = configured(f"cameras: {cameras}")
    assert configuration.default is None
    assert [complaint in text for text in complaints] == [True] * bool(complaint)


def test_neither_model_nor_filter_reaches_a_decoder_or_changes_its_revision(configured):
    plain, _ = configured("model: top\ncameras: {a: {source: a.mp4, fps: 2}}")
    edited, _ = configured(
        "model: new\nclasses: cat\ncameras: {a: {source: a.mp4, fps: 2, threshold: 0.1, model: own}}"
    )
    assert edited.cameras == plain.cameras
