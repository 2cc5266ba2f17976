"""Reads `site.yaml` into options and cameras."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from common.bus.protocol import Camera
from common.errors import UsageError
from common.file_version import FileVersion, file_version
from common.options import pick
from common.polygons import Polygon
from common.text import read_secret
from decoder_node.settings import DecoderSettings
from decoder_node.sources import address
from framebus.messages import check_channel
from framebus_tools.site import keys
from framebus_tools.site.document import PASSWORD_KEY, Document, Fault, Value
from framebus_tools.site.keys import convert, known_entries, path_of
from framebus_tools.site.shapes import Rules, rules_of

MAX_CAMERAS = 4096
MAX_CAMERA_CHARACTERS = 8192  # so that it fits in a message on the bus


@dataclass
class Site(Document):
    """What could be read. Anything that has a fault is left out.

    Attributes:
        options: The keys at the top.
        cameras: Each camera's source and decoder options.
        analysis_options: Each camera's own model and filter options.
        ignored: The polygons of each camera that has `ignore`.
        rules: The zones and lines of each camera.
        lines: The line of each key, such as `cameras.gate.model`.
        files: The files whose change calls for a new reading, as they were before this one.
    """

    options: dict[str, Any] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    analysis_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    ignored: dict[str, tuple[Polygon, ...]] = field(default_factory=dict)
    rules: dict[str, Rules] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    files: dict[str, FileVersion] = field(default_factory=dict)

    def fault(self, key: str, complaint: str) -> Fault:
        return Fault.at(self.path, self.lines.get(key, 0), f"{key} {complaint}")

    def key_for(self, camera: str, option: str) -> str:
        """The key that sets a camera's option: its own, or else the one at the top."""
        return own if (own := f"cameras.{camera}.{option}") in self.lines else option


def read_site(path: str) -> Site:
    """Never raises: what is wrong is in the site's `faults`."""
    site = Site(path, files={path: file_version(path)})
    with site.collecting():
        entries = known_entries(site.parse(), keys.TOP_KEYS)
        if cameras := entries.pop("cameras", None):
            site.lines["cameras"] = cameras.line
        site.options = _options(entries, "", site)
        defaults = {key: value for key, value in site.options.items() if key in keys.DECODER_KEYS}
        for count, (name, value) in enumerate(cameras.entries().items() if cameras else ()):
            if count == MAX_CAMERAS:
                raise value.error(f"is beyond the limit of {MAX_CAMERAS} cameras")
            with site.collecting():
                _add_camera(name, value, defaults, site)
    return site


def _add_camera(name: str, value: Value, defaults: dict[str, Any], site: Site) -> None:
    try:
        check_channel(name)
    except ValueError:
        site.faults.append(value.error("cannot be a channel's: use 1 to 64 of A-Z a-z 0-9 _ . -", "a camera's name"))
        if not value.is_mapping:
            return
        name = f"(line {value.line})"  # the name may be an address with a password
    if value.is_empty:
        raise value.error("needs a source", "a camera")
    entries = known_entries(value, keys.CAMERA_KEYS) if value.is_mapping else {"source": value}
    shapes = {kind: entries.pop(kind) for kind in keys.SHAPE_KEYS if kind in entries}
    site.rules[name] = rules = rules_of(shapes)
    site.lines |= {f"cameras.{name}.{kind}": each.line for kind, each in shapes.items()}
    where = entries.pop("source", None)
    options = _options(entries, f"cameras.{name}.", site)
    site.analysis_options[name] = {key: item for key, item in options.items() if key in keys.ANALYSIS_KEYS}
    if rules.ignore:
        site.ignored[name] = rules.ignore
    site.lines |= {f"cameras.{name}": value.line, f"cameras.{name}.source": (where or value).line}
    defaults, own = _decoder_options(name, defaults, options, site)
    if where is None or not where.text():
        raise value.error("needs a source")
    source = _source(where)
    if PASSWORD_KEY.fullmatch(name) and where is value and os.path.isabs(source) and not os.path.exists(source):
        raise value.error("is indented like a camera: indent it under one")
    content = json.dumps([source, defaults, own], sort_keys=True, ensure_ascii=False)
    if len(content) > MAX_CAMERA_CHARACTERS or not content.isprintable():
        raise value.error(f"must be plain text, within the limit of {MAX_CAMERA_CHARACTERS} characters")
    site.cameras[name] = Camera(name, hashlib.sha256(content.encode()).hexdigest(), source, defaults, own)


def _decoder_options(
    camera: str, defaults: dict[str, Any], options: dict[str, Any], site: Site
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that the camera inherits, and its own. They are tried one by one, so that each fault has its own line."""
    sound: dict[str, Any] = {}
    for key, item in (defaults | options).items():
        try:
            if key in keys.DECODER_KEYS:
                pick(DecoderSettings, sound | {key: item, "password": ""})  # a decoder's environment may have one
                sound[key] = item
        except UsageError as error:
            site.faults.append(site.fault(site.key_for(camera, key), f"is wrong: {error}"))
    own = {key: sound.pop(key) for key in options if key in sound}
    return sound, own


def _source(value: Value) -> str:
    text = value.text().strip()
    if not (match := address.ADDRESS.match(text)):
        if address.is_mistyped(text):
            raise value.error("is no address: those start like rtsp://")
        return path_of(value)
    try:
        if match["scheme"] != "file":
            address.resolve(match, None, None)
    except UsageError as error:
        raise value.error(f"is wrong: {error}") from None
    return text


def _options(entries: dict[str, Value], prefix: str, site: Site) -> dict[str, Any]:
    options = {}
    for key, value in entries.items():
        site.lines[prefix + key] = value.line
        with site.collecting():
            options[key] = convert(key, value)
    for each in (options, *map(vars, options.get("secondary", ()))):
        model, labels = each.get("model", ""), each.get("labels") or ""
        for path in (model, re.sub(r"\.xml$", ".bin", model), labels):
            if os.path.isabs(path) and not os.path.exists(path):  # the edit is tried again when the file appears
                site.files[path] = None
    if secret_file := options.pop("password_file", None):  # read here, since decoders may not have the file
        site.files[secret_file], options["password"] = file_version(secret_file), ""
        try:
            options["password"] = read_secret(secret_file, None)
        except UsageError as error:
            site.faults.append(entries["password_file"].error(f"is wrong: {error}"))
    return options
