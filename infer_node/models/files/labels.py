"""Class names, from the kinds of file that people keep them in."""

import json
import re
from pathlib import Path

from common.errors import UsageError
from common.sanitize import printable
from common.text import read_text

MAX_LABELS, MAX_LABEL_CHARACTERS = 100_000, 200
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,;=]\s*|\s+)(\S.*)")


def read_labels(path: Path) -> dict[int, str]:
    """JSON or YAML (a list, a mapping, or one under `names` or `id2label`), or text with a label a line."""
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        labels = labels_in(read_data(path))
    else:
        lines = [line.strip() for line in read_text(str(path)).rstrip().splitlines()]
        numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
        ids = [int(match[1]) for match in numbered]
        if len(numbered) == len(list(filter(None, lines))) and ids == sorted(set(ids)) and ids[:1] in ([0], [1]):
            labels = labels_in({match[1]: match[2] for match in numbered})
        elif "" in lines:
            raise UsageError(f"{path}, line {lines.index('') + 1} is empty: delete it, or give that class a name")
        else:
            labels = labels_in(lines)
    if not labels:
        raise UsageError(f"{path} holds no labels: write one on each line")
    return labels


def read_data(path: Path) -> object:
    """JSON or YAML. No type is guessed in YAML, so a class may be called `no`."""
    import yaml  # most models have no such file

    text = read_text(str(path))
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {' '.join(str(error).split()):.200}") from None


def labels_in(data: object) -> dict[int, str]:
    if isinstance(data, dict):
        data = next((data[key] for key in ("names", "id2label", "labels") if key in data), data)
    pairs = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    labels = {int(key): name for key, name in pairs if str(key).isdecimal() and isinstance(name, str | int)}
    if len(labels) > MAX_LABELS or any(len(str(name)) > MAX_LABEL_CHARACTERS for name in labels.values()):
        raise UsageError(f"the limit is {MAX_LABELS} labels, of {MAX_LABEL_CHARACTERS} characters each")
    return {key: printable(str(name)) for key, name in sorted(labels.items())}
