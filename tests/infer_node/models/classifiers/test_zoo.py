"""The catalogue's models, with no option, against the answers that Intel drew on the zoo's pictures."""

import numpy as np
import pytest
from PIL import Image

from common.errors import UsageError
from framebus_tools.modelling.models import describe
from infer_node.settings import ModelSettings
from tests.support import families
from tests.support.classifiers import answers, labels_of, load
from tests.support.media import data

VEHICLES = "vehicle-attributes-recognition-barrier-0039"
PLATE_FINDER = "vehicle-license-plate-detection-barrier-0106"


def picture(name, box=None):
    with Image.open(data(f"pictures/omz/{name}")) as image:
        return np.array(image.convert("RGB").crop(box))


def test_plates_are_read_in_one_batch():
    """Intel cut the last character off each published answer."""
    name = "license-plate-recognition-barrier-0001"
    boxes = (0, 0, 244, 156), (42, 176, 307, 359), (98, 379, 421, 544), (185, 570, 474, 749)
    classifier = load(data(f"models/{name}"), 4)
    found = [each["dec"][:-1] for each in labels_of(classifier, [picture(f"{name}.png", box) for box in boxes])]
    assert found == ["<Beijing>FA915", "<Beijing>GZ587", "<Sichuan>A5723", "WJ<Jiangsu>0200"]
    assert classifier.fixed_batch is None


def test_peoples_attributes_agree_with_the_published_ones():
    people = [picture(f"person-attributes-recognition-crossroad-230-{n}.png")[:, :80] for n in range(1, 6)]
    found = labels_of(load(data("models/person-attributes-recognition-crossroad-0230")), people)
    bits = "".join(str(int(label == "yes")) for person in found for label in person.values())
    published = "11000100 10100000 01000110 11000100 10100000".replace(" ", "")
    assert sum(ours == theirs for ours, theirs in zip(bits, published, strict=True)) >= 37
    assert [name for name, label in found[1].items() if label == "yes"] == ["is_male", "has_backpack"]


def test_the_same_person_is_nearer_than_any_other():
    boxes = [(0, 0, 128, 256), *((234 + 138 * k, 6, 350 + 138 * k, 250) for k in range(10))]
    crops = [picture("person-reidentification-retail-0288.jpg", box) for box in boxes]
    query, *others = (
        each.embedding for each in answers(load(data("models/person-reidentification-retail-0288")), crops)
    )
    cosines = np.dot(others, query)
    assert cosines[:6].min() > cosines[6:].max()


def test_a_car_is_found_with_its_plate_and_described():
    detector, scene = families.load(data(f"models/{PLATE_FINDER}")), picture(f"{PLATE_FINDER}.jpeg")
    (found,) = families.detect(detector, [scene])
    assert list(map(detector.label, found.class_ids)) == ["vehicle", "plate"]
    np.testing.assert_allclose(found.boxes, [(230, 117, 512, 470), (328, 406, 394, 437)], atol=16)
    left, top, right, bottom = found.boxes[0].astype(int)
    assert labels_of(load(data(f"models/{VEHICLES}")), [scene[top:bottom, left:right]]) == [
        {"type": "car", "color": "black"}
    ]


def test_two_faces_are_found():
    detector = families.load(data("models/face-detection-retail-0004"))
    (found,) = families.detect(detector, [picture("face-detection-retail-0004.png")])
    assert list(map(detector.label, found.class_ids)) == ["face", "face"]


def test_each_model_is_refused_in_the_other_role():
    with pytest.raises(UsageError, match=f"{PLATE_FINDER} is a detector"):
        load(data(f"models/{PLATE_FINDER}"))
    with pytest.raises(UsageError, match=f"{VEHICLES} is no detector.* to --secondary"):
        families.load(data(f"models/{VEHICLES}"))


def test_a_secondary_model_is_fetched_by_name_and_described(tmp_path, capsys):
    (tmp_path / VEHICLES).symlink_to(data(f"models/{VEHICLES}/FP16"))
    describe(ModelSettings(model=VEHICLES, model_mirror=tmp_path.as_uri(), cache_dir=str(tmp_path / "cache")))
    shown = capsys.readouterr().out
    assert "gives type (4 classes), color (7 classes): 72×72 BGR, stretched, mean 0, scale 1" in shown
    assert "labels of type: car, bus, truck, van" in shown
    assert "any (checked)" in shown
