"""How a secondary model takes its crops."""

import openvino as ov
from openvino.preprocess import ColorFormat, PrePostProcessor

from common.errors import UsageError
from infer_node.models.family import Convention

_ZOO = Convention("BGR")
_IMAGENET = Convention("RGB", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_PADDLE_OCR = Convention("BGR", (127.5, 127.5, 127.5), (127.5, 127.5, 127.5))


def usual_convention(from_model_optimizer: bool, reads_text: bool) -> Convention:
    """The preprocessing to assume if neither metadata nor settings give it. Model Optimizer marks Open Model Zoo's."""
    return _ZOO if from_model_optimizer else _PADDLE_OCR if reads_text else _IMAGENET


def require_size(model: ov.Model, name: str) -> None:
    """Refuses a model that takes any size. There is no safe default, and a wrong size gives wrong labels."""
    for port in model.inputs:
        if len(shape := port.partial_shape) == 4 and (shape[2].is_dynamic or shape[3].is_dynamic):
            raise UsageError(
                f"{name} takes any size, so give the `input_size` that it was trained at: often 224x224, "
                "or 320x48 for PaddleOCR"
            )


def in_colour(model: ov.Model) -> ov.Model | None:
    """A copy that takes BGR, if the model takes one channel of grey."""
    shape = list(model.inputs[0].partial_shape) if len(model.inputs) == 1 else []
    if len(shape) != 4 or 3 in (shape[1], shape[3]) or 1 not in (shape[1], shape[3]):
        return None
    steps = PrePostProcessor(model.clone())
    steps.input().tensor().set_element_type(ov.Type.f32).set_color_format(ColorFormat.BGR)
    steps.input().tensor().set_layout(ov.Layout("NHWC"))
    steps.input().preprocess().convert_color(ColorFormat.GRAY)
    steps.input().model().set_layout(ov.Layout("NCHW" if shape[1] == 1 else "NHWC"))
    return steps.build()
