import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from infer_node.models.graph.edits import f16_to_f32


@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=["computes in 16 bits", "only stores its weights so"])
def test_a_widened_graph_has_no_16_bit_float_and_gives_the_same(dtype):
    values, weights = ops.parameter([1, 2], dtype), ops.constant(np.array([[1.5, 2], [3, -4]], np.float16))
    model = ov.Model([ops.matmul(values, ops.convert(weights, dtype), False, False)], [values])
    f16_to_f32(model)
    assert [node for node in model.get_ops() if node.get_output_element_type(0) != ov.Type.f32] == []
    assert ov.Core().compile_model(model, "CPU")(np.array([[1, 2]], np.float32))[0].tolist() == [[7.5, -6]]
