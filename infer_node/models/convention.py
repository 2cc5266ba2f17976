"""Settles how a model takes its pixels, from its family, its graph, its metadata and the user's options."""

import msgspec
import numpy as np
import openvino as ov

from common.errors import UsageError
from common.options import numbers
from infer_node.models.families.table import is_plug_in
from infer_node.models.family import Array, Convention, Family
from infer_node.models.metadata import Metadata
from infer_node.settings import ModelSettings

_UNSCALED = {"mean": (0, 0, 0), "scale": (1, 1, 1)}
_BEFORE_SCALING = {"Convert", "Transpose", "Gather", "Interpolate", "Pad", "Subtract", "Add"}
_PIXEL_DIVISORS = (50, 256)  # from ImageNet's deviations to the whole range


def convention_for(family: Family, model: ov.Model, metadata: Metadata, settings: ModelSettings) -> Convention:
    """Options override the metadata, which overrides the family. A plug-in gives its convention as a mapping."""
    if metadata.intensity_mode and not settings.scale:
        raise UsageError(f"the model wants the intensity mode {metadata.intensity_mode!r:.40}: give --mean and --scale")
    ours, pixel_type = not is_plug_in(family), model.input().element_type
    swapped = {"colour": "BGR"} if ours and metadata.graph_swaps else {}
    fields = msgspec.to_builtins(family.convention) | swapped | metadata.convention
    scales_itself = pixel_type.is_integral() or metadata.graph_scales or _divides_pixels(model)
    if ours and scales_itself and max(fields["scale"]) > 1:
        fields |= _UNSCALED
    try:
        convention = msgspec.convert(fields | _options(settings), Convention)
    except msgspec.ValidationError as error:
        raise UsageError(f"the model's input convention is wrong: {error}") from None
    if 0 in convention.scale or not 0 <= convention.padding <= 255:
        raise UsageError("the scale cannot be 0, and the padding must be from 0 to 255")
    if pixel_type.is_integral():
        _check_range(convention, np.dtype(pixel_type.to_dtype()))
    return convention


def _options(settings: ModelSettings) -> dict[str, object]:
    given: dict[str, object] = {"colour": settings.colour_order and settings.colour_order.upper(), "fit": settings.fit}
    for key, text in (("mean", settings.mean), ("scale", settings.scale)):
        values = numbers(text, f"--{key}", 1, 3) if text else []
        given[key] = values * 3 if len(values) == 1 else values
    return {key: value for key, value in given.items() if value}


def _check_range(convention: Convention, dtype: np.dtype[np.integer]) -> None:
    """Integers would wrap around, or round the picture away."""
    values = (np.array([[0], [255]]) - convention.mean) / convention.scale
    low, high, limits = values.min(), values.max(), np.iinfo(dtype)
    if low <= limits.min - 1 or high >= limits.max + 1 or high - low < 16:
        usual = f"--mean {128 if dtype == np.int8 else 0} --scale 1"
        raise UsageError(f"the model takes {dtype}, and would get pixels of {low:.3g} to {high:.3g}: most want {usual}")


def _divides_pixels(model: ov.Model) -> bool:
    """Whether the graph begins by scaling pixels of 0 to 255 down."""
    node = model.get_parameters()[0]
    while True:
        users = [port.get_node() for port in node.output(0).get_target_inputs()]
        users = [user for user in users if user.get_type_name() != "ShapeOf"]
        if len(users) != 1:
            return False
        if (node := users[0]).get_type_name() not in _BEFORE_SCALING:
            break
    operation = node.get_type_name()
    if operation not in ("Divide", "Multiply") or (factor := _constant_input(node)) is None or not factor.all():
        return False
    divisors = (factor if operation == "Divide" else 1 / factor).round()
    return bool(_PIXEL_DIVISORS[0] <= divisors.min() and divisors.max() <= _PIXEL_DIVISORS[1])


def _constant_input(node: ov.Node) -> Array | None:
    for value in node.input_values():
        source = value.get_node()
        if source.get_type_name() == "Convert":  # from weights of 16 bits
            source = source.input_value(0).get_node()
        if source.get_type_name() == "Constant":
            return np.asarray(source.get_data(), np.float64)
    return None
