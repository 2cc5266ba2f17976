"""What a run does to the page of results."""

import re

from benchmarks.page import write_section
from benchmarks.rows import Row


def write(page, name, value, title="Two cores", case="framebus"):
    write_section(page, title, name, f"bench {name}", [Row("Work", case, "ms", [value])])


def figures(page):
    return re.findall(r"^## `(\w+)`.*?\| (\d+) ms", page.read_text(), re.MULTILINE | re.DOTALL)


def test_a_benchmark_replaces_its_own_section_in_place(tmp_path):
    page = tmp_path / "cpu.md"
    for name, value in [("memory", 1), ("cameras", 2), ("capacity", 3), ("cameras", 4)]:
        write(page, name, value)
    assert figures(page) == [("memory", "1"), ("cameras", "4"), ("capacity", "3")]
    before = page.read_text()
    write(page, "capacity", 3)
    assert page.read_text() == before


def test_a_page_never_mixes_two_machines(tmp_path):
    write(page := tmp_path / "cpu.md", "memory", 1)
    write(page, "cameras", 2, title="Sixteen cores")
    assert figures(page) == [("cameras", "2")]


def test_each_section_with_the_peer_has_its_own_chart(tmp_path):
    for name, case in [("memory", "framebus"), ("cameras", "peer"), ("capacity", "peer")]:
        write(tmp_path / "cpu.md", name, 1, case=case)
    linked = re.findall(r"\((\S+\.svg)\)", (tmp_path / "cpu.md").read_text())
    assert linked == sorted(path.name for path in tmp_path.glob("*.svg")) == ["cpu-cameras.svg", "cpu-capacity.svg"]
