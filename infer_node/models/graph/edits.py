"""Small edits of a graph: stable output names, f32 in place of f16, and outputs that reveal NaN."""

from collections.abc import Sequence

import openvino as ov
import openvino.opset13 as ops

_SUPPRESSION = {"DetectionOutput", "NonMaxSuppression", "MulticlassNms", "MatrixNms"}


def cacheable_model(outputs: Sequence[ov.Output], parameters: Sequence[ov.op.Parameter]) -> ov.Model:
    """OpenVINO would name the outputs from a running count. Names are in the cache's key, so it would never hit."""
    model = ov.Model(list(outputs), list(parameters))
    for index, port in enumerate(model.outputs):
        port.set_names({f"output_{index}"})
    return model


def f16_to_f32(model: ov.Model) -> None:
    """Turns all 16-bit floats of the graph, weights too, into 32-bit ones."""
    for node in model.get_ordered_ops():
        if not any(value.element_type == ov.Type.f16 for value in node.outputs()):
            continue
        if isinstance(node, ov.op.Parameter):
            node.set_element_type(ov.Type.f32)
        elif node.get_type_name() == "Constant":
            node.output(0).replace(ops.constant(node.get_data(), ov.Type.f32).output(0))
        elif node.get_type_name() == "Convert":
            node.set_attribute("destination_type", "f32")
    model.validate_nodes_and_infer_types()


def expose_nans(model: ov.Model) -> None:
    """NMS inside a model drops NaNs. So this adds outputs: each image's sum of the boxes and scores that go into it."""
    heads = [node for node in model.get_ordered_ops() if node.get_type_name() in _SUPPRESSION]
    for index, value in enumerate(value for head in heads for value in head.input_values()[:2]):
        total = ops.reduce_l1(value, list(range(1, len(value.get_partial_shape()))))
        total.output(0).set_names({f"nan_check_{index}"})
        model.add_results([ops.result(total)])
