"""Which model and filter each camera gets."""

from functools import partial

import pytest

from framebus_tools.site.configuration import configure
from framebus_tools.site.reading import read_site
from framebus_tools.site.sharding import Shard
from infer_node.settings import SecondarySettings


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


def test_a_cameras_secondary_models_replace_the_tops(configured, tmp_path):
    configuration, complaints = configured(
        "model: top\ncache_dir: cache\nsecondary:\n"
        "  - {model: colours.onnx, classes: [car], min_size: 40, max_objects: 5, every: 2.5, labels: l.txt, name: c}\n"
        "cameras:\n"
        "  plain: a.mp4\n"
        "  none: {source: a.mp4, secondary: []}\n"
        "  short: {source: a.mp4, secondary: ['models/plates.xml:plate,sign', reid]}\n"
    )
    found = {name: each.secondary for name, each in configuration.analyses.items()}
    entry = partial(SecondarySettings, cache_dir=str(tmp_path / "cache"))
    options = {"min_size": 40, "max_objects": 5, "every": 2.5, "labels": str(tmp_path / "l.txt"), "name": "c"}
    assert complaints == []
    assert found == {
        "plain": (entry(model=str(tmp_path / "colours.onnx"), classes=("car",), **options),),
        "none": (),
        "short": (entry(model=str(tmp_path / "models/plates.xml"), classes=("plate,sign",)), entry(model="reid")),
    }


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("secondary: [{classes: [car]}]", "secondary needs a `model` in each entry"),
        ("secondary: [{model: m, clases: [car]}]", "secondary.clases is no key here: did you mean classes?"),
        ("secondary: [{model: m, every: soon}]", "secondary.every is wrong: it must be a number from 0 to 86400"),
        ("secondary: [{model: m, threshold: 0.3}]", "secondary.threshold is no key here"),
        ("secondary: ['m:']", "secondary is wrong: write a secondary model as MODEL"),
        (f"secondary: {list('abcdefghi')}", "secondary is beyond the limit of 8 models"),
        ("tiles: 3", "tiles is wrong: write tiles as COLUMNSxROWS"),
        ("tiles: 9x9", "tiles is wrong: 9x9 makes 81 tiles"),
    ],
)
def test_a_wrong_view_is_named_with_its_line(configured, line, complaint):
    _, complaints = configured(f"model: top\n{line}\ncameras: {{a: a.mp4}}")
    assert [f"line 2: {complaint}" in each for each in complaints] == [True], complaints
