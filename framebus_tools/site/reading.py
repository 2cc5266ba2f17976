"""What the keys of `site.yaml` mean. Their names and types follow from the same declarations as the flags."""

import difflib
import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import click

from common.bus.protocol import Camera, Filter
from common.errors import UsageError
from common.log import LogSettings
from common.options import options_of
from common.text import read_secret
from decoder_node.settings import DecoderSettings, settings_for
from decoder_node.sources import address
from framebus.messages import check_channel
from framebus_tools.cli.flags import flags
from framebus_tools.settings import RunSettings, SiteSettings
from framebus_tools.site.document import Value
from framebus_tools.site.shapes import Shapes, shapes_of
from infer_node.settings import NodeSettings

MAX_CAMERAS = 4096
MAX_CAMERA_CHARACTERS = 8192  # so that it fits in a message on the bus
_FLAGS = {flag.name: flag for flag in flags(SiteSettings, RunSettings, NodeSettings, DecoderSettings, LogSettings)}
_TOP_KEYS = {str(name) for name in _FLAGS} - {"config", "input", "input_list"} | {"cameras"}
_DECODER_KEYS = {item.name for item in options_of(DecoderSettings)}
_SHAPES = ("zones", "lines")  # they are for the services, but a slip should show when it is made
_CAMERA_KEYS = {"source", *_DECODER_KEYS, *Filter.__struct_fields__, *_SHAPES}
_MEANT = {"url": "source", "input": "source", "path": "source", "username": "user", "pass": "password"}


@dataclass
class Site:
    """`files` are those that it was read from, secrets included."""

    options: dict[str, Any] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)


def read_site(path: str) -> Site:
    site = Site(files=[path])
    entries = _known(Value.read(path), _TOP_KEYS)
    cameras = entries.pop("cameras", None)
    site.options = _options(entries, site)
    defaults = {key: value for key, value in site.options.items() if key in _DECODER_KEYS}
    for name, value in cameras.entries().items() if cameras else ():
        site.cameras[name] = _camera(name, value, defaults, site)
        if len(site.cameras) > MAX_CAMERAS:
            raise value.error(f"is beyond the limit of {MAX_CAMERAS} cameras")
    return site


def _camera(name: str, value: Value, defaults: dict[str, Any], site: Site) -> Camera:
    try:
        check_channel(name)
    except ValueError:
        raise value.error("has a name that cannot be a channel's: use 1 to 64 of A-Z a-z 0-9 _ . -") from None
    entries = _known(value, _CAMERA_KEYS) if value.is_mapping or value.is_empty else {"source": value}
    if "source" not in entries or not entries["source"].text():
        raise value.error("needs a source")
    shapes_of({kind: entries.pop(kind) for kind in _SHAPES if kind in entries})
    where = entries.pop("source")
    own, source = _options(entries, site), where.text().strip()
    try:
        settings_for(Camera(name, "", source, defaults, own), {"password": ""})  # it may yet come from the environment
        if match := address.ADDRESS.match(source):
            if match["scheme"] != "file":
                address.resolve(match, None, None)
        elif "?" in source or (":" in source and "@" in source):
            raise UsageError("the source is no address: those start like rtsp://")
        else:
            source = _path(where)
    except UsageError as error:
        raise value.error(f"is wrong: {error}") from None
    # A default that the camera overrides is no change to it.
    defaults = {key: default for key, default in defaults.items() if key not in own}
    content = json.dumps([source, defaults, own], sort_keys=True, ensure_ascii=False)
    if len(content) > MAX_CAMERA_CHARACTERS or not content.isprintable():
        raise value.error(f"must be plain text, within the limit of {MAX_CAMERA_CHARACTERS} characters")
    return Camera(name, hashlib.sha256(content.encode()).hexdigest(), source, defaults, own)


def _known(mapping: Value, keys: Collection[str]) -> dict[str, Value]:
    """Keys that start with x- are the user's own, to hang anchors on. An empty value is no value."""
    entries = {}
    for written, value in mapping.entries().items():
        if written.startswith("x-"):
            continue
        key = written.replace("-", "_")
        if key in entries:
            raise value.error("is there twice")
        if key not in keys:
            nearest = [_MEANT[key]] if _MEANT.get(key) in keys else difflib.get_close_matches(key.lower(), keys, 1, 0)
            raise value.error(
                "belongs at the top, not under a camera"
                if key in _TOP_KEYS
                else f"is no key here: did you mean {nearest[0]}?"
            )
        if not value.is_empty:
            entries[key] = value
    return entries


def _options(entries: dict[str, Value], site: Site) -> dict[str, Any]:
    options = {key: _convert(_FLAGS[key], value) for key, value in entries.items()}
    if secret_file := options.pop("password_file", None):  # read here, since decoders may not have the file
        site.files.append(secret_file)
        try:
            options["password"] = read_secret(secret_file, None)
        except UsageError as error:
            raise entries["password_file"].error(f"is wrong: {error}") from None
    return options


def _convert(flag: click.Parameter, value: Value) -> Any:
    if flag.multiple and value.is_mapping:
        return tuple(f"{key}={item.text()}" for key, item in value.entries().items())
    if flag.multiple:
        return tuple(item.text() for item in value.items())
    if "," in (flag.metavar or ""):
        return ",".join(item.text() for item in value.items())
    is_model_file = flag.name == "model" and (
        "/" in value.text() or "." in value.text() or os.path.exists(_path(value))
    )
    if flag.metavar in ("FILE", "DIR", "PATH") or is_model_file:
        return _path(value)
    try:
        return flag.type.convert(value.text(), None, None)
    except click.BadParameter as error:
        raise value.error(f"is wrong: {error.message}") from None


def _path(value: Value) -> str:
    folder, text = os.path.dirname(os.path.abspath(value.path)), os.path.expanduser(value.text())
    path = os.path.join(folder, text)
    return path if os.path.exists(path) else os.path.join(folder, text.replace("\\", "/"))


def read_shapes(path: str) -> dict[str, Shapes]:
    """Only keys, zones and lines are read, so that a service needs none of the cameras' passwords."""
    cameras = _known(Value.read(path), _TOP_KEYS).get("cameras")
    entries = cameras.entries() if cameras else {}
    return {name: shapes_of(_known(value, _CAMERA_KEYS)) for name, value in entries.items() if value.is_mapping}
