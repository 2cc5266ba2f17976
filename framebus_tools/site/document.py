"""A YAML file as text values that know their line and key. No type is guessed, so `no` and `0123` stay as written."""

import hashlib
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import yaml

from common.errors import FramebusError, UsageError
from common.text import read_text

MAX_CHARACTERS = 1 << 20
MAX_DEPTH = 16
_VARIABLE = re.compile(r"\$(\$)?\{(?:(\w+)(?::-([^}]*))?\})?")
PASSWORD_KEY = re.compile(r"(?i)pass(word|wd|phrase)?|pwd?|secret")
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_NAME = re.compile(r"[\w .-]{1,80}")


class Fault(UsageError):
    """Something wrong at a line of the file. Its message never quotes a value, which may be a password."""

    line = 0

    @classmethod
    def at(cls, path: str, line: int, complaint: str) -> "Fault":
        fault = cls(f"{path}, line {line}: {complaint}" if line else complaint)
        fault.line = line
        return fault


@dataclass
class Document:
    """Reading goes on after a fault, so that all of them can be listed at once."""

    path: str
    faults: list[Fault] = field(default_factory=list)
    digest: str = ""  # of its lines; too short to check a guess of a password against

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """An error ends only the block, and is added to `faults`."""
        try:
            yield
        except FramebusError as error:
            self.faults.append(error if isinstance(error, Fault) else Fault(str(error)))

    def complaints(self) -> list[str]:
        """Each fault once, in the file's order. Those with no line come last, since they often follow from others."""
        return list(dict.fromkeys(map(str, sorted(self.faults, key=lambda fault: fault.line or math.inf))))

    def require_sound(self) -> None:
        if self.faults:
            first, *more = self.complaints()
            raise UsageError(first + f" ({len(more)} more: `framebus check` lists them)" * bool(more))

    def parse(self) -> "Value":
        return self.parse_text(read_text(self.path))

    def parse_text(self, text: str) -> "Value":
        if len(text) > MAX_CHARACTERS:
            raise Fault(f"{self.path} is larger than the limit of {MAX_CHARACTERS >> 20} MiB")
        text = re.sub(r"(?m)[ \t]+(?=\r?$)", "", text)  # PyYAML takes a tab at the end of a line for an error
        self.digest = hashlib.sha256("\n".join(text.strip().splitlines()).encode()).hexdigest()[:6]
        try:
            depth = 0
            for event in yaml.parse(text, yaml.BaseLoader):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise Fault(f"{self.path} nests deeper than the limit of {MAX_DEPTH}")
            node = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            problem = re.sub(r""" ['"].{2,}['"]""", "", str(error.problem))
            problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else problem
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise Fault.at(self.path, line, f"this is not YAML ({problem}). Put quotes round odd values") from None
        except yaml.YAMLError:
            raise Fault(f"{self.path} holds control characters: save it as plain UTF-8") from None
        if node is None:
            raise Fault(f"{self.path} is empty")
        return Value(node, self, "", node.start_mark.line + 1)


@dataclass(frozen=True)
class Value:
    """`key` is its place in the file, such as `cameras.gate.fps`."""

    node: yaml.Node
    document: Document
    key: str
    line: int

    @property
    def is_empty(self) -> bool:
        node = self.node
        return isinstance(node, yaml.ScalarNode) and node.style is None and node.value in _NULLS and not self._tagged

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def error(self, complaint: str, subject: str = "") -> Fault:
        """`subject` stands in for a key that may be a password."""
        return Fault.at(self.document.path, self.line, f"{subject or self.key or 'the file'} {complaint}")

    def text(self) -> str:
        """With each ${NAME} or ${NAME:-default} filled in from the environment. $${ stands for ${."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("must be one value. If it is, put quotes round it")
        if self._tagged:
            raise self.error("starts with !, which YAML takes for a tag: put quotes round it")
        folded = self.node.style is None and self.node.end_mark.line > self.node.start_mark.line
        if folded and any(map(PASSWORD_KEY.fullmatch, re.split(r"[\s:=]", self.node.value)[1:])):
            raise self.error("runs on into the next line: write that one as `key: value`")
        return _VARIABLE.sub(self._fill, self.node.value)

    def items(self) -> list["Value"]:
        """A list's items. Anything else is a list of one."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        return [replace(self, node=node, line=node.start_mark.line + 1) for node in self.node.value]

    def entries(self, _merging: set[int] | None = None) -> dict[str, "Value"]:
        """A mapping's entries, with those that `<<` merges in."""
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.error("must be a mapping, with lines such as `name: value`")
        seen, own, merged = _merging or {id(self.node)}, dict[str, Value](), dict[str, Value]()
        for key_node, node in self.node.value:
            with self.document.collecting():
                line = key_node.start_mark.line + 1
                name = Value(key_node, self.document, f"a key of {self.key or 'the file'}", line).text()
                shown = name if _PLAIN_NAME.fullmatch(name) else "…"
                value = Value(node, self.document, f"{self.key}.{shown}".removeprefix("."), line)
                if name in own:
                    raise value.error("is there twice", "a key" * value.is_empty)
                if name == "<<":
                    merged = replace(self, node=node, line=line)._merge(seen) | merged
                else:
                    own[name] = value
        return merged | own

    @property
    def _tagged(self) -> bool:
        return self.node.tag.startswith("!")

    def _merge(self, seen: set[int]) -> dict[str, "Value"]:
        merged: dict[str, Value] = {}
        for base in self.items():
            if len(seen) > MAX_DEPTH:
                raise self.error(f"merges more than the limit of {MAX_DEPTH} mappings")
            if id(base.node) not in seen:
                seen.add(id(base.node))
                merged = base.entries(seen) | merged
        return merged

    def _fill(self, match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if name is None:
            raise self.error("has a ${ that is not ${NAME}: write $${ if it is meant as text")
        if default is None and name not in os.environ:
            raise self.error(f"needs the environment variable {name}, which is not set")
        return os.environ.get(name) or default or ""
