"""Chooses a model's family: by its outputs' shapes, and then by their values for a test picture."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from common.errors import UsageError
from common.sanitize import redact
from infer_node.models.families.table import all_families, is_plug_in
from infer_node.models.families.verification import Misfit, Verdict, Verifiable
from infer_node.models.family import Array, Family, Signature
from infer_node.openvino_errors import summarise

log = logging.getLogger(__name__)

Sampler = Callable[[Family], Mapping[str, Array]]
"""Gives the model's outputs for the test picture, prepared as that family wants it."""


def family_named(name: str) -> Family:
    if name not in (families := all_families()):
        raise UsageError(f"there is no --family {redact(name)}, only {', '.join(families)}")
    return families[name]


def choose_family(name: str, model: Signature, told: str | None, sample: Sampler) -> tuple[Family, Signature]:
    """Returns the family, and the signature with what the dry run showed.

    `told` is from `--family` or the metadata. It overrides a doubt, but never a `Misfit`.
    """
    candidates = [family_named(told)] if told else _recognising(name, model)
    possible: list[tuple[Family, Verdict]] = []
    misfits: dict[str, str] = {}
    for family in candidates:
        try:
            possible.append((family, _verify(family, model, sample)))
        except Misfit as misfit:
            misfits[family.name] = str(misfit)
        except RuntimeError as error:
            if len(candidates) > 1:
                raise UsageError(f"{name} fails on a test picture, so give its --family: {summarise(error)}") from None
            if isinstance(family, Verifiable) and family.task == "pose" and not model.keypoints:
                raise UsageError(
                    f"{name} fails on a test picture, and states no kpt_shape: {summarise(error)}"
                ) from None
            log.warning("%s fails on a test picture, so its family is unchecked: %s", name, summarise(error))
            return family, model
    certain = [(family, verdict) for family, verdict in possible if told or not verdict.doubt]
    if len(certain) == 1:
        ((family, verdict),) = certain
        return family, replace(model, box_unit=verdict.box_unit, keypoints=verdict.keypoints)
    if not possible:
        raise UsageError(
            f"{name}, with outputs {_outputs(model)}, cannot be read. {_reasons(misfits)} Check --family (a pose model "
            "with no metadata needs it), --mean and --scale, or export it as a plain detector"
        )
    doubts = {family.name: verdict.doubt for family, verdict in certain or possible}
    advice = "say which" if len(doubts) > 1 else "if it is, say so"
    raise UsageError(f"{name} may be {' or '.join(doubts)}: {advice} with --family. {_reasons(doubts)}".rstrip(" ."))


def _recognising(name: str, model: Signature) -> list[Family]:
    """A plug-in comes before our own families, so that a new one of ours never takes its models away."""
    families = all_families()
    fitting = [family for family in families.values() if family.recognises(model)]
    if not fitting:
        raise UsageError(
            f"{name} is no detector that framebus recognises: its outputs are {_outputs(model)}. "
            f"If it is one of {', '.join(families)}, say so with --family. A classifier goes to --secondary"
        )
    plug_ins = list(filter(is_plug_in, fitting))
    if len(plug_ins) == 1 < len(fitting):
        others = " or ".join(family.name for family in fitting if not is_plug_in(family))
        log.warning(
            "the plug-in %s claims %s, which may also be %s: choose with --family", plug_ins[0].name, name, others
        )
    return plug_ins or fitting


def _verify(family: Family, model: Signature, sample: Sampler) -> Verdict:
    if not isinstance(family, Verifiable):
        return Verdict(None)
    if model.task not in ("", family.task):
        raise Misfit(f"its metadata says that its task is {model.task}")
    try:
        return family.verify(partial(sample, family), model)
    except (ValueError, LookupError, StopIteration):  # it was told to read outputs of quite another form
        raise Misfit(f"{family.name} cannot read outputs of these names and shapes") from None


def _outputs(model: Signature) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in model.outputs.items())[:300]


def _reasons(by_family: Mapping[str, str]) -> str:
    families: dict[str, list[str]] = {}
    for family, reason in by_family.items():
        families.setdefault(reason, []).append(family)
    return " ".join(f"Against {' and '.join(names)}: {reason}." for reason, names in families.items() if reason)
