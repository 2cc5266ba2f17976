"""Reduces a model's inputs to one colour image of a fixed size."""

import logging

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from common.errors import UsageError
from common.geometry import MAX_SIDE
from infer_node.openvino_errors import summarise

log = logging.getLogger(__name__)

_DEFAULT_SIZE = (640, 640)


def fix_input(model: ov.Model, name: str, wanted: tuple[int, int] | None, stated: tuple[int, int] | None) -> None:
    """Sets the input's (width, height): the user's `wanted`, or else the graph's, or else the metadata's `stated`."""
    images = [port for port in model.get_parameters() if port.partial_shape.rank.same_scheme(ov.Dimension(4))]
    sides = [side.get_length() if side.is_static else 0 for side in images[0].partial_shape] if images else []
    if len(images) != 1 or not (3 in (sides[1], sides[3]) or sides[1] == 0):
        have = ", ".join(str(port.partial_shape) for port in model.inputs)
        raise UsageError(f"{name} must take one colour image, and it takes {have}")
    (image,), planar = images, sides[1] == 3 or sides[3] != 3
    height, width = sides[2:] if planar else sides[1:3]
    size = wanted or ((width, height) if width and height else stated)
    if size is None:
        log.warning("%s takes any size, so it gets %d×%d: choose with --input-size", name, *_DEFAULT_SIZE)
    width, height = size or _DEFAULT_SIZE
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise UsageError(f"an input of {width}×{height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")
    for other in [port for port in model.get_parameters() if port is not image]:
        _replace_with_constant(model, other, image, name, (width, height))
    image.set_layout(ov.Layout("NCHW" if planar else "NHWC"))
    try:
        model.reshape([sides[0] or 1, *((3, height, width) if planar else (height, width, 3))])
    except RuntimeError as error:
        raise UsageError(
            f"{name} cannot take {width}×{height}: export it at that size. ({summarise(error):.150})"
        ) from None


def image_size(model: ov.Model) -> tuple[int, int]:
    """The (width, height) of a model whose input has been fixed."""
    shape, layout = model.input().partial_shape, model.get_parameters()[0].layout
    width, height = (shape[layout.get_index_by_name(name)].get_length() for name in "WH")
    return width, height


def batch_size_of(model: ov.Model) -> int:
    return int(model.input().partial_shape[0].get_length())


def _replace_with_constant(model: ov.Model, port: ov.Node, image: ov.Node, name: str, size: tuple[int, int]) -> None:
    """Replaces an extra input with a constant. Some exports take the original size, or a mask of the padding."""
    key = port.output(0).any_name if port.output(0).names else port.friendly_name
    if key == "orig_target_sizes":
        value = np.array(size)
    elif key == "pixel_mask":
        sides = zip(list(port.partial_shape)[1:], size[::-1], strict=True)
        value = np.ones([side.get_length() if side.is_static else default for side, default in sides])
    else:
        raise UsageError(f"{name} must take only an image, and it also takes {key} {port.partial_shape}")
    shape = ops.concat([ops.gather(ops.shape_of(image), [0], 0), ops.constant(np.array(value.shape))], 0)
    port.output(0).replace(ops.broadcast(ops.constant(value, port.element_type), shape).output(0))
    model.remove_parameter(port)
