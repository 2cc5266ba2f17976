"""The YAML for a camera's edited shapes, laid out to fit the way that camera is written in `site.yaml`."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import yaml

from common.errors import UsageError
from common.polygons import Point
from framebus_tools.site.document import Document, Value
from framebus_tools.site.keys import SHAPE_KEYS, known_entries
from framebus_tools.site.shapes import rules_of

_RULE_KEYS = ("points", "classes", "where", "min_seconds", "dwell_seconds")
_PLAIN = re.compile(r"(?!(?i:null)\Z)[A-Za-z0-9]([\w .-]*\w)?\Z", re.ASCII)


class Shape(msgspec.Struct):
    """`was` is its name in the file, from which it keeps its classes and other rules."""

    name: str
    points: list[Point]
    was: str | None = None


class Draft(msgspec.Struct):
    zones: list[Shape]
    lines: list[Shape]
    ignore: list[Shape]


class Snippet(NamedTuple):
    hint: str
    yaml: str


class _ShapesYaml(NamedTuple):
    """Each zone and line as `name: value`, and each ignored area as its points."""

    zones: list[str]
    lines: list[str]
    ignore: list[str]

    def block(self, indent: int) -> str:
        rows = [
            *(["zones:", *(f"  {text}" for text in self.zones)] if self.zones else ["zones: {}"]),
            *(["lines:", *(f"  {text}" for text in self.lines)] if self.lines else ["lines: {}"]),
            *(["ignore:", *(f"  - {text}" for text in self.ignore)] if self.ignore else ["ignore: []"]),
        ]
        return "".join(f"{' ' * indent}{row}\n" for row in rows)

    def inline(self) -> str:
        zones, lines, ignore = map(", ".join, self)
        return f"zones: {{{zones}}}, lines: {{{lines}}}, ignore: [{ignore}], "


def snippet_for(draft: Draft, camera: str, path: str | None) -> Snippet:
    """Raises UsageError if the file cannot be read, or would not take these shapes."""
    cameras = Document(path).parse().entries().get("cameras") if path else None
    value = cameras.entries().get(camera) if cameras else None
    entries = value.entries() if value and value.is_mapping else {}
    written = _ShapesYaml(
        [_entry(shape, entries.get("zones")) for shape in draft.zones],
        [_entry(shape, entries.get("lines")) for shape in draft.lines],
        [_flow(shape.points) for shape in draft.ignore],
    )
    _check(written.block(0))
    key = next((key for key, _ in cameras.node.value if key.value == camera), None) if cameras and value else None
    if not (cameras and value and key):
        lack = f"{path} has no camera `{camera}`" if path else "The view has no site.yaml (-c)"
        return Snippet(
            f"{lack}, so the shapes that it has already are not in this. "
            f"Paste it below the camera's `source:` line, and indent `zones` just like `source`.",
            written.block(4),
        )
    hint, text = _placed(written, camera, key, value, bool(getattr(cameras.node, "flow_style", False)))
    return Snippet(" ".join([f"In {path}, {hint}.", *_cautions(draft, key, value)]), text)


def _placed(written: _ShapesYaml, camera: str, key: yaml.Node, value: Value, in_braces: bool) -> tuple[str, str]:
    node, line = value.node, key.start_mark.line + 1
    is_alias = node.start_mark.index < key.start_mark.index
    if value.is_mapping and not is_alias:
        old_keys = [each for each, _ in node.value if each.value in SHAPE_KEYS]
        old = [f"`{each.value}` (line {each.start_mark.line + 1})" for each in old_keys]
        first = f"delete the camera's old {', '.join(old)}. Then " if old else ""
        if getattr(node, "flow_style", False):
            return f"{first}paste this just after the `{{` that follows `{camera}:` on line {line}", written.inline()
        indent = node.value[0][0].start_mark.column
        return f"{first}paste this as new lines just below line {line}, `{camera}:`", written.block(indent)
    rest = "<<:" if value.is_mapping else "source:"
    if in_braces:
        hint = f"paste this just before the value of `{camera}:` on line {line}, and put a `}}` after that value"
        return hint, f"{{{written.inline()}{rest} "
    is_folded = not is_alias and node.end_mark.line > key.start_mark.line
    indent = key.start_mark.column + (1 if is_folded else 2)  # a value on later lines must stay further in
    hint = f"put the cursor just after `{camera}:` on line {line}, and paste this"
    return f"{hint}. The rest of that line then follows it", f"\n{written.block(indent)}{' ' * indent}{rest}"


def _cautions(draft: Draft, key: yaml.Node, value: Value) -> Iterator[str]:
    for token in yaml.scan(str(key.start_mark.buffer).rstrip("\0"), yaml.BaseLoader):
        is_in_camera = key.start_mark.index < token.start_mark.index < value.node.end_mark.index
        if is_in_camera and isinstance(token, yaml.AnchorToken):
            if token.start_mark.index > value.node.start_mark.index:
                yield f"If you delete `&{token.value}`, first copy what it stands for to each `*{token.value}`."
            elif value.is_mapping:
                yield f"Every camera that uses `*{token.value}` gets these shapes too."
    for kind in ("zones", "lines"):
        in_file = old.entries() if value.is_mapping and (old := value.entries().get(kind)) else {}
        for shape in getattr(draft, kind):
            if shape.was is not None and shape.was not in in_file:
                yield f"The file no longer has {shape.was}, so its rules, such as `classes`, are not in this."


def _entry(shape: Shape, shapes: Value | None) -> str:
    """A zone or a line, with the rules that it has among the file's `shapes`."""
    old = shapes.entries().get(shape.was or "") if shapes else None
    rules = known_entries(old, _RULE_KEYS) if old and old.is_mapping else {}
    others = [f"{key}: {_copy(each)}" for key, each in rules.items() if key != "points"]
    name, points = _text(shape.name), _flow(shape.points)
    return f"{name}: {{points: {points}, {', '.join(others)}}}" if others else f"{name}: {points}"


def _copy(value: Value, levels: int = 2) -> str:
    """As it is written, with any ${VARIABLE} still in place."""
    if isinstance(value.node, yaml.ScalarNode):
        return _scalar(value.node.value)
    if not levels:
        raise value.error("nests too deeply")
    if value.is_mapping:
        return f"{{{', '.join(f'{_text(key)}: {_copy(each, levels - 1)}' for key, each in value.entries().items())}}}"
    return f"[{', '.join(_copy(each, levels - 1) for each in value.items())}]"


def _flow(points: list[Point]) -> str:
    return f"[{', '.join(f'[{x:.10g}, {y:.10g}]' for x, y in points)}]"


def _text(text: str) -> str:
    return _scalar(text.replace("${", "$${"))


def _scalar(text: str) -> str:
    return text if _PLAIN.match(text) else json.dumps(text, ensure_ascii=False)


def _check(text: str) -> None:
    """Checks it with the site's own reader. Errors lose their line number, which is not that of the file."""
    document = Document("this YAML")
    with document.collecting():
        rules_of(document.parse_text(text).entries())
    if document.faults:
        raise UsageError(re.sub(r"^this YAML, line \d+: ", "", document.complaints()[0]))
