"""For each family, a small real model that finds the synthetic square and says so in that family's way.

Like real exports, they have a batch of 1 and hard-coded reshapes. Their classes are blue, green and red.
"""

import av
import numpy as np
import openvino as ov
import openvino.opset13 as ops
from openvino.preprocess import PrePostProcessor

from common.geometry import Rect
from decoder_node.picture.fitting import Fitter
from infer_node.models.filter import Filter
from infer_node.models.loading import load_detector
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import ModelSettings
from testkit import synthetic

WIDTH, HEIGHT = 192, 128
CELLS = 24 * 16 + 12 * 8 + 6 * 4
PIXELS = np.float32([WIDTH, HEIGHT] * 2)
TO_CENTRES = np.float32([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
ONLY_OBJECTNESS = np.float32([0, 0, 0, 0, 1, 0, 0, 0])


class Finder:
    def __init__(self, colour="RGB", mean=0, scale=255, deformable=False, batch=1, size=(WIDTH, HEIGHT)):
        self.batch = batch
        self.inputs = [ops.parameter([batch, 3, *size[::-1]], np.float32, name="images")]
        pixels = self.inputs[0] * np.float32(scale).reshape(1, -1, 1, 1) + np.float32(mean).reshape(1, -1, 1, 1)
        self.corners, self.scores = synthetic.find_square(
            ops.gather(pixels, [2, 1, 0], 1) if colour == "RGB" else pixels
        )
        if deformable:
            grid = ops.reshape(self.corners, [batch, 1, 2, 2], False)
            self.scores += ops.reduce_mean(ops.grid_sample(pixels, grid, {}), [2, 3]) * np.float32([1e-7])
        self.centres = ops.matmul(self.corners, TO_CENTRES, False, False)
        self.score = ops.reduce_max(self.scores, [1], True)
        self.class_id = ops.convert(ops.topk(self.scores, 1, 1, "max", "value").output(1), np.float32)
        self.sure = self.score * np.float32([0]) + np.float32([1])

    def table(self, rows, *columns, at=(7,), others=0):
        """Those columns in the rows `at`."""
        chosen = np.float32(np.isin(np.arange(rows), at))[None, :, None]
        return ops.reshape(ops.concat(columns, 1), [self.batch, 1, -1], False) * chosen + others * (1 - chosen)

    def model(self, **outputs):
        model = ov.Model(list(outputs.values()), self.inputs)
        for port, name in zip(model.outputs, outputs, strict=True):
            port.set_names({name})
        return model


def yolox():
    f, cell = Finder("BGR", scale=1), 24 * 16 + 2 * 12 + 3  # column 3, row 2, at stride 16
    centre, size = ops.split(f.centres * PIXELS / np.float32([16]), 1, 2).outputs()
    size = ops.log(ops.maximum(size, np.float32([1e-3])))
    return f.model(output=f.table(CELLS, ops.subtract(centre, np.float32([3, 2])), size, f.sure, f.scores, at=[cell]))


def yolov5():
    f = Finder()
    return f.model(output0=f.table(3 * CELLS, f.centres * PIXELS, f.sure, f.scores, at=[7, 8]))


def yolov6():
    f = Finder()
    return f.model(outputs=f.table(CELLS, f.centres * PIXELS, f.sure, f.scores, others=ONLY_OBJECTNESS))


def yolov8(batch=1):
    f = Finder(batch=batch)
    return f.model(output0=ops.transpose(f.table(CELLS, f.centres * PIXELS, f.scores, at=[7, 8]), [0, 2, 1]))


def yolo_end_to_end():
    f = Finder()
    return f.model(output0=f.table(300, f.corners * PIXELS, f.score, f.class_id))


def boxes_labels(colour="BGR", mean=0, scale=1):
    f = Finder(colour, mean, scale)
    labels = ops.convert(ops.squeeze(f.table(100, f.class_id), 2), np.int64)
    return f.model(boxes=f.table(100, f.corners * PIXELS, f.score), labels=labels)


def detr():
    f = Finder(mean=[123.675, 116.28, 103.53], scale=[58.395, 57.12, 57.375])
    logits = f.table(100, f.scores * np.float32([9]), f.sure, others=np.float32([0, 0, 0, 9]))
    return f.model(logits=logits, pred_boxes=f.table(100, f.centres))


def rt_detr_hugging_face():
    f = Finder(deformable=True)
    logits = f.table(300, f.scores * np.float32([10]) - np.float32([5]), others=np.float32([-9]))
    return f.model(logits=logits, pred_boxes=f.table(300, f.centres))


def rt_detr_authors():
    f = Finder(deformable=True)
    f.inputs.append(ops.parameter([1, 2], np.int64, name="orig_target_sizes"))
    sizes = ops.convert(ops.tile(f.inputs[1], [1, 2]), np.float32)
    labels, scores = (ops.squeeze(f.table(300, column), 2) for column in (f.class_id, f.score))
    return f.model(labels=ops.convert(labels, np.int64), boxes=f.table(300, f.corners * sizes), scores=scores)


def rt_detr_geti():
    f = Finder(deformable=True)
    labels, scores = (ops.squeeze(f.table(300, column), 2) for column in (f.class_id, f.score))
    return f.model(bboxes=f.table(300, f.corners), labels=ops.convert(labels, np.int64), scores=scores)


def rt_detr_ultralytics():
    f = Finder(deformable=True)
    return f.model(output0=f.table(300, f.centres, f.score, f.class_id))


def rt_detr_older_ultralytics():
    f = Finder(deformable=True)
    return f.model(output0=f.table(300, f.centres, f.scores))


# Each model, its family, and whether it has to be told that.
MODELS = [
    (boxes_labels, "boxes-labels", False),
    (yolox, "yolox", False),
    (yolov5, "yolov5", False),
    (yolov6, "yolov6", False),
    (yolov8, "yolov8", False),
    (yolo_end_to_end, "yolo-end-to-end", False),
    (detr, "detr", True),
    (rt_detr_hugging_face, "rt-detr", True),
    (rt_detr_authors, "rt-detr", False),
    (rt_detr_geti, "rt-detr", False),
    (rt_detr_ultralytics, "rt-detr", False),
    (rt_detr_older_ultralytics, "rt-detr", False),
]


def taking(dtype, model, mean=0):
    """The model of pixels from 0 to 1, behind an input of that type with channels last, which it scales itself."""
    steps = PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type(dtype)).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).mean(-float(mean)).scale(255.0)
    return steps.build()


def stating(model, section="model_info", **facts):
    for key, value in facts.items():
        model.set_rt_info(str(value), [section, key])
    return model


def load(model, batch_size=1, **settings):
    return load_detector(ov.Core(), ModelSettings(model=str(model), **settings), batch_size)


def detect(detector, pictures):
    """What the node would find in a batch of RGB pictures, in their pixels."""
    model = for_nv12(detector, ov.Dimension(len(pictures)), None)
    compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    fitted = [Fitter().fit(av.VideoFrame.from_ndarray(picture), 1, detector.canvas) for picture in pictures]
    planes = [np.concatenate(each) for each in zip(*(pixels.arrays().as_batch() for pixels, _ in fitted), strict=True)]
    found = detector.detect(list(compiled(planes).to_tuple()), [Filter()] * len(pictures))
    places = (place for _, place in fitted)
    return [
        objects.to_source(detector.canvas, place.rect, Rect(0, 0, place.width, place.height)).with_masks()
        for objects, place in zip(found, places, strict=True)
    ]


def assert_finds_squares(detector, count=1, class_id=synthetic.RED):
    """In one batch, each picture's own square is found, once, and with the score of its colour."""
    for index, found in enumerate(detect(detector, [synthetic.picture(index, 7 * index) for index in range(count)])):
        assert list(found.class_ids) == [class_id]
        assert 0.8 < found.scores[0] < 1
        np.testing.assert_allclose(found.boxes[0], synthetic.square_at(index, 7 * index), atol=2.5)


def acme():
    """A model for the plug-in of docs/models.md."""
    f = Finder()
    return f.model(acme_objects=f.table(10, f.class_id, f.score, f.corners, f.sure))


def install_plug_in(folder, **entry_points):
    (info := folder / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    lines = "".join(f"{name} = {target}\n" for name, target in entry_points.items())
    (info / "entry_points.txt").write_text(f"[framebus.families]\n{lines}")
