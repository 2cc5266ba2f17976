"""A YAML file as text values that know their place. No type is guessed, so `no` and `0123` stay as written."""

import os
import re
from dataclasses import dataclass

import yaml

from common.errors import UsageError
from common.text import read_document

MAX_CHARACTERS = 1 << 20
MAX_DEPTH = 16
_VARIABLE = re.compile(r"\$(\$)?\{(?:(\w+)(?::-([^}]*))?\})?")
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Value:
    """Errors name the file, line and key, and never quote the text, which may be a password."""

    node: yaml.Node
    path: str
    key: str = ""

    @classmethod
    def read(cls, path: str) -> "Value":
        if len(text := read_document(path)) > MAX_CHARACTERS:
            raise UsageError(f"{path} is larger than the limit of {MAX_CHARACTERS >> 20} MiB")
        text = re.sub(r"(?m)[ \t]+(?=\r?$)", "", text)  # PyYAML takes a tab at the end of a line for an error
        try:
            depth = 0
            for event in yaml.parse(text, yaml.BaseLoader):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise UsageError(f"{path} nests deeper than the limit of {MAX_DEPTH}")
            node = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = (
                "indent with spaces, not tabs"
                if "'\\t'" in str(error.problem)
                else re.sub(r" '.{2,}'", "", str(error.problem))
            )
            raise UsageError(f"{path}{line}: this is not YAML ({problem}). Put quotes round odd values") from None
        except yaml.YAMLError:
            raise UsageError(f"{path} holds control characters: save it as plain UTF-8") from None
        if node is None:
            raise UsageError(f"{path} is empty")
        return cls(node, path)

    @property
    def is_empty(self) -> bool:
        node = self.node
        return isinstance(node, yaml.ScalarNode) and node.style is None and node.value in _NULLS and not self._tagged

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def error(self, complaint: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.node.start_mark.line + 1}: {self.key or 'the file'} {complaint}")

    def text(self) -> str:
        """With each ${NAME} or ${NAME:-default} filled in from the environment. $${ stands for ${."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("must be one value. If it is, put quotes round it")
        if self._tagged:
            raise self.error("starts with !, which YAML takes for a tag: put quotes round it")
        return _VARIABLE.sub(self._fill, self.node.value)

    def items(self) -> list["Value"]:
        """A list's items. Anything else is a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        return [Value(node, self.path, self.key) for node in nodes]

    def entries(self, _merging: set[int] | None = None) -> dict[str, "Value"]:
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.error("must be a mapping, with lines such as `name: value`")
        seen, own, merged = _merging or {id(self.node)}, dict[str, Value](), dict[str, Value]()
        for key_node, node in self.node.value:
            name = Value(key_node, self.path, f"a key of {self.key or 'the file'}").text()
            value = Value(node, self.path, f"{self.key}.{name:.80}".removeprefix("."))
            if name in own:
                raise Value(key_node, self.path, value.key).error("is there twice")
            if name != "<<":
                own[name] = value
                continue
            for base in Value(node, self.path, self.key).items():
                if len(seen) > MAX_DEPTH:
                    raise self.error(f"merges more than the limit of {MAX_DEPTH} mappings")
                if id(base.node) not in seen:
                    seen.add(id(base.node))
                    merged = base.entries(seen) | merged
        return merged | own

    @property
    def _tagged(self) -> bool:
        return self.node.tag.startswith("!")

    def _fill(self, match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if name is None:
            raise self.error("has a ${ that is not ${NAME}: write $${ if it is meant as text")
        if default is None and name not in os.environ:
            raise self.error(f"needs the environment variable {name}, which is not set")
        return os.environ.get(name) or default or ""
