"""Works out a model's preprocessing, from its family, its graph, its metadata and the user's options."""

import msgspec
import numpy as np
import openvino as ov

from common.errors import UsageError
from common.options import numbers
from infer_node.models.families.table import is_plug_in
from infer_node.models.family import Array, Convention, Family
from infer_node.models.files.metadata import Metadata
from infer_node.settings import ModelSettings

_UNSCALED = {"mean": (0, 0, 0), "scale": (1, 1, 1)}
_BEFORE_SCALING = {"Convert", "Transpose", "Gather", "Slice", "StridedSlice", "Interpolate", "Pad", "Subtract", "Add"}
_PIXEL_DIVISORS = (50, 256)  # from ImageNet's deviations to the whole range


def convention_for(family: Family, model: ov.Model, metadata: Metadata, settings: ModelSettings) -> Convention:
    return settle_convention(family.convention, model, metadata, settings, ours=not is_plug_in(family))


def settle_convention(
    usual: Convention, model: ov.Model, metadata: Metadata, settings: ModelSettings, ours: bool = True
) -> Convention:
    """Options override the metadata, which overrides the `usual` one. A plug-in gives that as a mapping."""
    if metadata.intensity_mode and not settings.scale:
        raise UsageError(f"the model wants the intensity mode {metadata.intensity_mode!r:.40}: give --mean and --scale")
    pixel_type, steps = model.input().element_type, _first_steps(model)
    divides = _divides_pixels(steps[-1])
    swaps_itself = metadata.graph_swaps or (divides and any(map(_reverses_colours, steps)))
    swapped = {"colour": "BGR"} if ours and swaps_itself else {}
    fields = msgspec.to_builtins(usual) | swapped | metadata.convention
    scales_itself = pixel_type.is_integral() or metadata.graph_scales or divides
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
    """Refuses a mean and scale with which an integer input would wrap around, or lose the picture to rounding."""
    values = (np.array([[0], [255]]) - convention.mean) / convention.scale
    low, high, limits = values.min(), values.max(), np.iinfo(dtype)
    if low <= limits.min - 1 or high >= limits.max + 1 or high - low < 16:
        usual = f"--mean {128 if dtype == np.int8 else 0} --scale 1"
        raise UsageError(f"the model takes {dtype}, and would get pixels of {low:.3g} to {high:.3g}: most want {usual}")


def _first_steps(model: ov.Model) -> list[ov.Node]:
    """The operations that the image goes through, up to the first that may scale it."""
    steps: list[ov.Node] = [model.get_parameters()[0]]
    while len(steps) == 1 or steps[-1].get_type_name() in _BEFORE_SCALING:
        users = [port.get_node() for port in steps[-1].output(0).get_target_inputs()]
        users = [user for user in users if user.get_type_name() != "ShapeOf"]
        if len(users) != 1:
            break
        steps += users
    return steps


def _reverses_colours(node: ov.Node) -> bool:
    operation = node.get_type_name()
    if operation == "Gather":
        order = _constant(node.input_value(1))
        return order is not None and order.tolist() == [2, 1, 0]
    strides = _constant(node.input_value(3)) if operation in ("Slice", "StridedSlice") else None
    return strides is not None and -1 in strides


def _divides_pixels(node: ov.Node) -> bool:
    """Whether it scales pixels of 0 to 255 down."""
    operation = node.get_type_name()
    factor = next((data for data in map(_constant, node.input_values()) if data is not None), None)
    if operation not in ("Divide", "Multiply") or factor is None or not factor.all():
        return False
    divisors = (factor if operation == "Divide" else 1 / factor).round()
    return bool(_PIXEL_DIVISORS[0] <= divisors.min() and divisors.max() <= _PIXEL_DIVISORS[1])


def _constant(value: ov.Output) -> Array | None:
    source = value.get_node()
    if source.get_type_name() == "Convert":  # from weights of 16 bits
        source = source.input_value(0).get_node()
    return np.asarray(source.get_data(), np.float64) if source.get_type_name() == "Constant" else None
