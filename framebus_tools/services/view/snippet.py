"""The YAML for a camera's edited shapes, laid out to fit the way that camera is written in `site.yaml`."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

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


def snippet_for(draft: Draft, camera: str, path: str | None) -> Snippet:
    """Raises UsageError if the file cannot be read, or would not take these shapes."""
    cameras = Document(path).parse().entries().get("cameras") if path else None
    value = cameras.entries().get(camera) if cameras else None
    entries = value.entries() if value and value.is_mapping else {}
    written: dict[str, Any] = {
        kind: [(_text(shape.name), _with_rules(shape, entries.get(kind))) for shape in getattr(draft, kind)]
        for kind in ("zones", "lines")
    } | {"ignore": [_flow(shape.points) for shape in draft.ignore]}
    _check(_block(written, 0))
    key = next((key for key, _ in cameras.node.value if key.value == camera), None) if cameras and value else None
    if not (cameras and value and key):
        lack = f"{path} has no camera `{camera}`" if path else "The view has no site.yaml (-c)"
        return Snippet(
            f"{lack}, so the shapes that it has already are not in this. "
            f"Paste it below the camera's `source:` line, and indent `zones` just like `source`.",
            _block(written, 4),
        )
    hint, text = _placed(written, camera, key, value, bool(getattr(cameras.node, "flow_style", False)))
    return Snippet(" ".join([f"In {path}, {hint}.", *_cautions(draft, key, value)]), text)


def _placed(written: Mapping[str, Any], camera: str, key: yaml.Node, value: Value, in_braces: bool) -> tuple[str, str]:
    node, line = value.node, key.start_mark.line + 1
    is_alias = node.start_mark.index < key.start_mark.index
    if value.is_mapping and not is_alias:
        old = [
            f"`{each.value}` (line {each.start_mark.line + 1})" for each, _ in node.value if each.value in SHAPE_KEYS
        ]
        first = f"delete the camera's old {', '.join(old)}. Then " if old else ""
        if getattr(node, "flow_style", False):
            return f"{first}paste this just after the `{{` that follows `{camera}:` on line {line}", _inline(written)
        indent = node.value[0][0].start_mark.column
        return f"{first}paste this as new lines just below line {line}, `{camera}:`", _block(written, indent)
    rest = "<<:" if value.is_mapping else "source:"
    if in_braces:
        hint = f"paste this just before the value of `{camera}:` on line {line}, and put a `}}` after that value"
        return hint, f"{{{_inline(written)}{rest} "
    is_folded = not is_alias and node.end_mark.line > key.start_mark.line
    indent = key.start_mark.column + (1 if is_folded else 2)  # a value on later lines must stay further in
    hint = (
        f"put the cursor just after `{camera}:` on line {line}, and paste this. The rest of that line then follows it"
    )
    return hint, f"\n{_block(written, indent)}{' ' * indent}{rest}"


def _cautions(draft: Draft, key: yaml.Node, value: Value) -> Iterator[str]:
    for token in yaml.scan(str(key.start_mark.buffer).rstrip("\0"), yaml.BaseLoader):
        if (
            isinstance(token, yaml.AnchorToken)
            and key.start_mark.index < token.start_mark.index < value.node.end_mark.index
        ):
            if token.start_mark.index > value.node.start_mark.index:
                yield f"If you delete `&{token.value}`, first copy what it stands for to each `*{token.value}`."
            elif value.is_mapping:
                yield f"Every camera that uses `*{token.value}` gets these shapes too."
    for kind in ("zones", "lines"):
        in_file = old.entries() if value.is_mapping and (old := value.entries().get(kind)) else {}
        for shape in getattr(draft, kind):
            if shape.was is not None and shape.was not in in_file:
                yield f"The file no longer has {shape.was}, so its rules, such as `classes`, are not in this."


def _with_rules(shape: Shape, shapes: Value | None) -> str:
    old = shapes.entries().get(shape.was or "") if shapes else None
    rules = known_entries(old, _RULE_KEYS) if old and old.is_mapping else {}
    others = [f"{key}: {_copy(each)}" for key, each in rules.items() if key != "points"]
    return f"{{points: {_flow(shape.points)}, {', '.join(others)}}}" if others else _flow(shape.points)


def _copy(value: Value, levels: int = 2) -> str:
    """As it is written, with any ${VARIABLE} still in place."""
    if isinstance(value.node, yaml.ScalarNode):
        return _scalar(value.node.value)
    if not levels:
        raise value.error("nests too deeply")
    if value.is_mapping:
        return f"{{{', '.join(f'{_text(key)}: {_copy(each, levels - 1)}' for key, each in value.entries().items())}}}"
    return f"[{', '.join(_copy(each, levels - 1) for each in value.items())}]"


def _block(written: Mapping[str, Any], indent: int) -> str:
    lines = []
    for kind in ("zones", "lines"):
        lines += [f"{kind}:{' {}' * (not written[kind])}", *(f"  {name}: {text}" for name, text in written[kind])]
    lines += [f"ignore:{' []' * (not written['ignore'])}", *(f"  - {text}" for text in written["ignore"])]
    return "".join(f"{' ' * indent}{line}\n" for line in lines)


def _inline(written: Mapping[str, Any]) -> str:
    zones, lines = (", ".join(f"{name}: {text}" for name, text in written[kind]) for kind in ("zones", "lines"))
    return f"zones: {{{zones}}}, lines: {{{lines}}}, ignore: [{', '.join(written['ignore'])}], "


def _flow(points: list[Point]) -> str:
    return f"[{', '.join(f'[{x:.10g}, {y:.10g}]' for x, y in points)}]"


def _text(text: str) -> str:
    return _scalar(text.replace("${", "$${"))


def _scalar(text: str) -> str:
    return text if _PLAIN.match(text) else json.dumps(text, ensure_ascii=False)


def _check(text: str) -> None:
    """By the site's own reader. The line numbers would be those of this text, so they are left out."""
    document = Document("this YAML")
    with document.collecting():
        rules_of(document.parse_text(text).entries())
    if document.faults:
        raise UsageError(re.sub(r"^this YAML, line \d+: ", "", document.complaints()[0]))
