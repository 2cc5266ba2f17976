"""The keys of `site.yaml`. Their names and types follow from the same declarations as the flags."""

import difflib
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import Field, replace
from typing import Any

import click

from common.bus.protocol import MAX_SECONDARY
from common.errors import UsageError
from common.log import LogSettings
from common.options import option_names, options_of
from decoder_node.settings import DecoderSettings
from framebus_tools.option_types import Repeatable, describe, type_of
from framebus_tools.settings import ClusterSettings, HistorySettings, RunSettings, SiteSettings, TrackerSettings
from framebus_tools.site.document import Fault, Value
from infer_node.settings import ChainSettings, FilterSettings, ModelSettings, NodeSettings, SecondarySettings

_OF_A_HOST = SiteSettings, ClusterSettings, RunSettings, NodeSettings, LogSettings
_FIELDS = {
    field.name: field
    for cls in (*_OF_A_HOST, DecoderSettings, TrackerSettings, HistorySettings)
    for field in options_of(cls)
}
TOP_KEYS = _FIELDS.keys() - {"config", "input", "input_list"} | {"cameras"}
DECODER_KEYS = set(option_names(DecoderSettings))
MODEL_KEYS = set(option_names(ModelSettings)) - {"cache_dir", "model_mirror"}
ANALYSIS_KEYS = MODEL_KEYS | set(option_names(FilterSettings, ChainSettings))
TRACKER_KEYS = set(option_names(TrackerSettings))
SHAPE_KEYS = ("zones", "lines", "ignore")
CAMERA_KEYS = {"source", *DECODER_KEYS, *ANALYSIS_KEYS, *TRACKER_KEYS, *SHAPE_KEYS}
_SECONDARY_FIELDS = {
    field.name: field
    for field in options_of(SecondarySettings)
    if field.name not in ("family", "nms_iou", "cache_dir", "model_mirror")
}
_SYNONYMS = {"url": "source", "input": "source", "path": "source", "username": "user", "pass": "password"}


def known_entries(mapping: Value, keys: Collection[str]) -> dict[str, Value]:
    """Keys that start with x- are the user's own, for YAML anchors. A key with no value is left out."""
    entries = {}
    for written, value in mapping.entries().items():
        key = written.replace("-", "_")
        with mapping.document.collecting():
            if written.startswith("x-"):
                continue
            if key in entries:
                raise value.error("is there twice")
            if key not in keys:
                raise _unknown(key, value, mapping, keys)
            if not value.is_empty:
                entries[key] = value
    return entries


def convert(key: str, value: Value) -> Any:
    return _secondary(value) if key == "secondary" else _convert(_FIELDS[key], value)


def _secondary(value: Value) -> tuple[SecondarySettings, ...]:
    if len(items := value.items()) > MAX_SECONDARY:
        raise value.error(f"is beyond the limit of {MAX_SECONDARY} models")
    return tuple(_secondary_entry(item) for item in items)


def _secondary_entry(value: Value) -> SecondarySettings:
    if not value.is_mapping:
        text = value.text()
        try:
            entry = SecondarySettings.parse(text)
        except UsageError as error:
            raise value.error(f"is wrong: {error}") from None
        return replace(entry, model=_model(entry.model, value))
    if "model" not in (entries := known_entries(value, _SECONDARY_FIELDS)):
        raise value.error("needs a `model` in each entry")
    return SecondarySettings(**{key: _convert(_SECONDARY_FIELDS[key], item) for key, item in entries.items()})


def _convert(field: "Field[Any]", value: Value) -> Any:
    kind, metavar = type_of(field), field.metadata["option"].metavar or ""
    if isinstance(kind, Repeatable) and value.is_mapping:
        return tuple(f"{name}={item.text()}" for name, item in value.entries().items())
    if isinstance(kind, Repeatable):
        return tuple(item.text() for item in value.items())
    if "," in metavar:
        return ",".join(item.text() for item in value.items())
    if field.name == "model":
        return _model(value.text(), value)
    if metavar in ("FILE", "DIR", "PATH"):
        return path_of(value)
    try:
        return kind.convert(value.text(), None, None)
    except click.BadParameter:
        raise value.error(f"is wrong: it must be {describe(kind)}") from None


def _model(text: str, value: Value) -> str:
    """A file, or else a name in the catalogue."""
    path = _beside(value, text)
    return path if "/" in text or "." in text or os.path.exists(path) else text


def path_of(value: Value) -> str:
    return _beside(value, value.text())


def _beside(value: Value, text: str) -> str:
    """Relative to the file, with either kind of slash."""
    folder, text = os.path.dirname(os.path.abspath(value.document.path)), os.path.expanduser(text)
    path = os.path.join(folder, text)
    return path if os.path.exists(path) else os.path.join(folder, text.replace("\\", "/"))


def _unknown(key: str, value: Value, mapping: Value, keys: Collection[str]) -> Fault:
    """Only a slight misspelling is quoted. After a missing space or a stray comma, the key may hold a password."""
    if keys is _SECONDARY_FIELDS and key in TOP_KEYS | CAMERA_KEYS:
        return value.error(f"is no key here: a secondary model has {', '.join(keys)}")
    if key in TOP_KEYS - CAMERA_KEYS:
        return value.error("belongs at the top, not under a camera")
    if key in CAMERA_KEYS:
        return value.error("belongs under a camera")
    word = key.partition(":")[0].lower()
    nearest = _SYNONYMS[word] if _SYNONYMS.get(word) in keys else difflib.get_close_matches(word, keys, 1, 0)[0]
    ours, theirs = Counter(nearest), Counter(key.lower())
    misspelt = key.replace("_", "").isalpha() and ((ours - theirs) + (theirs - ours)).total() <= 2
    if misspelt or key in _SYNONYMS:
        return value.error(f"is no key here: did you mean {nearest}?")
    advice = "Put quotes round a value that holds a comma" if value.is_empty else f"Did you mean {nearest}?"
    advice = f"Put a space after `{nearest}:`" if word == nearest else advice
    return value.error(f"has an unknown key. {advice}", mapping.key or "the file")
