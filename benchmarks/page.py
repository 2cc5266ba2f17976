"""A page of results: one machine, and a section for each benchmark, which a run of that benchmark replaces."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.rows import Row, chart, table


def machine(devices: Sequence[str]) -> str:
    import openvino as ov

    core = ov.Core()
    names = [core.get_property(name, "FULL_DEVICE_NAME") for name in devices if name in core.available_devices]
    return f"{' '.join(' and '.join(names).split())}, {len(os.sched_getaffinity(0))} cores"


def write_section(page: Path, title: str, name: str, command: str, rows: list[Row]) -> None:
    """Keeps the page's other sections, unless its title is another machine's."""
    head = (
        f"# {title}\n\n[Benchmarks](README.md) has the method. Each section is from one run: compare only within it.\n"
    )
    old = page.read_text() if page.exists() else ""
    parts = re.split(r"\n## (.*)\n", old)[1:] if old.startswith(f"# {title}\n") else []
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    picture = page.with_name(f"{name}.svg" if name == page.stem else f"{page.stem}-{name}.svg")
    figure = f"![A chart of the table]({picture.name})\n\n" if chart(rows, picture) else ""
    sections[f"`{name}`"] = f"\nFrom `{command}`, on OpenVINO {_openvino_version()}.\n\n{figure}{table(rows)}\n"
    page.write_text(head + "".join(f"\n## {heading}\n{body}" for heading, body in sections.items()))


def _openvino_version() -> str:
    import openvino as ov

    return str(ov.get_version().partition("-")[0])
