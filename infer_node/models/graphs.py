"""Models that the node puts together from operations."""

from collections.abc import Sequence

import openvino as ov


def cacheable_model(outputs: Sequence[ov.Output], parameters: Sequence[ov.op.Parameter]) -> ov.Model:
    """OpenVINO would name the outputs from a running count. Names are in the cache's key, so it would never hit."""
    model = ov.Model(list(outputs), list(parameters))
    for index, port in enumerate(model.outputs):
        port.set_names({f"output_{index}"})
    return model
