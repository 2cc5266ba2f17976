"""Colour conversion, value scaling and layout, built into the graph so that Python touches no pixel."""

import openvino as ov
from openvino.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm

from infer_node.models.graph.batching import with_batch
from infer_node.models.graph.edits import expose_nans
from infer_node.models.graph.inputs import image_size
from infer_node.models.network import Network


def accept_nv12(model: ov.Model, colour: str, memory_type: str | None) -> PrePostProcessor:
    """Begin to replace the model's input with two: a Y plane and a UV plane, of bytes."""
    steps = PrePostProcessor(model)
    tensor = steps.input().tensor()
    tensor.set_element_type(ov.Type.u8).set_color_format(ColorFormat.NV12_TWO_PLANES, ["y", "uv"])
    if memory_type:
        tensor.set_memory_type(memory_type)
    steps.input().preprocess().convert_color(getattr(ColorFormat, colour))
    return steps


def for_nv12(network: Network, batch: ov.Dimension, memory_type: str | None) -> ov.Model:
    """A copy of the network's model that takes a batch of frames as they are on the bus."""
    model, canvas, convention = with_batch(network.model, batch), network.canvas, network.convention
    expose_nans(model)
    odd = (canvas.width, canvas.height) != image_size(model)
    wanted = model.input().element_type
    steps = accept_nv12(model, convention.colour, memory_type)
    preprocess = steps.input().preprocess()
    preprocess.convert_element_type(ov.Type.f32)
    if odd:  # NV12 has even sides
        steps.input().tensor().set_spatial_static_shape(canvas.height, canvas.width)
        preprocess.resize(ResizeAlgorithm.RESIZE_LINEAR)
    if any(convention.mean):
        preprocess.mean(list(convention.mean))
    if set(convention.scale) != {1}:
        preprocess.scale(list(convention.scale))
    preprocess.convert_element_type(wanted)
    for index in range(len(model.outputs)):
        steps.output(index).tensor().set_element_type(ov.Type.f32)
    return steps.build()
