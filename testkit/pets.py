"""The line crossings in PETS 2009's sequence S2.L1, by its published tracks, and a count's error against them."""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from testkit import COMMAND

Lines = Mapping[str, list[list[float]]]
Crossings = Counter[tuple[str, str]]
"""By a line's name and the direction."""

WIDTH, HEIGHT = 768, 576
CLIP, TRACKS = "clips/pets09-s2l1.avi", "mot/PETS09-S2L1/PETS2009-S2L1.xml"
LINES: Lines = {f"x{x}": [[x, 0], [x, 1]] for x in (0.3, 0.45, 0.6, 0.75)} | {"y0.5": [[0, 0.5], [1, 0.5]]}
"""The tracker's settings were not chosen on these."""

_MARGIN = 0.02 * HEIGHT


def true_crossings(tracks: Path, lines: Lines = LINES) -> Crossings:
    """Someone has crossed when the middle of their box's lower edge is 2% of the frame's height beyond the line."""
    paths = defaultdict(list)
    for person in ElementTree.parse(tracks).iter("object"):
        box = {key: float(value) for key, value in person[0].items()}
        paths[person.get("id")].append(complex(box["xc"], box["yc"] + box["h"] / 2))
    crossings = Crossings()
    for name, points in lines.items():
        start, end = (complex(x * WIDTH, y * HEIGHT) for x, y in points)
        for path in paths.values():
            distances = [((foot - start) / (end - start)).imag * abs(end - start) for foot in path]
            is_right = distances[0] > 0
            for distance in distances:
                if (distance > 0) != is_right and abs(distance) > _MARGIN:
                    is_right = not is_right
                    crossings[name, "in" if is_right else "out"] += 1
    return crossings


def true_boxes(tracks: Path) -> list[dict[int, list[float]]]:
    """Each frame's boxes, by the person's id."""

    def corners(box: ElementTree.Element) -> list[float]:
        x, y, width, height = (float(box.attrib[key]) for key in ("xc", "yc", "w", "h"))
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]

    frames = ElementTree.parse(tracks).iter("frame")
    return [{int(each.attrib["id"]): corners(each[0]) for each in frame.iter("object")} for frame in frames]


def counted_crossings(rows: Iterable[Mapping[str, Any]]) -> Crossings:
    """From the rows of `framebus report --format json`, whatever their labels."""
    crossings = Crossings()
    for row in rows:
        if row["type"] == "cross":
            crossings[row["name"], row["direction"]] += row["count"]
    return crossings


def reported(state: Path) -> Crossings:
    return counted_crossings(json.loads(subprocess.check_output([*COMMAND, "report", state, "--format=json"])))


def error(counted: Crossings, true: Crossings) -> float:
    """The sum of |counted - true| over lines and directions, as a share of the true total."""
    return ((counted - true) + (true - counted)).total() / true.total()


def write_site(path: Path, clip: Path, lines: Lines = LINES, **more: object) -> Path:
    path.write_text(json.dumps({"cameras": {"pets": {"source": str(clip.absolute()), "lines": lines, **more}}}))
    return path
