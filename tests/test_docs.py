"""The manual against the code."""

import re
import shlex

import click
import pytest

from framebus_tools.cli.command import framebus
from tests.support.media import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def flags_of(command):
    return {flag for option in command.params if isinstance(option, click.Option) for flag in option.opts}


def assert_understood(line):
    _, name, *words = shlex.split(line, comments=True)
    assert {word for word in words if re.match(r"--?[a-z]", word)} <= flags_of(framebus.commands[name]), line


@pytest.mark.parametrize("name", framebus.commands)
def test_the_reference_has_exactly_the_commands_options(name):
    """A section's first line names the commands that take the options in its table's first column."""
    documented = set()
    for section in (ROOT / "docs/commands.md").read_text().split("\n## ")[1:]:
        takers = re.search(r"^For (.*)", section, re.MULTILINE)
        if takers and f"`{name}`" in takers[1]:
            for cell in re.findall(r"^\| (`-.*?) \|", section, re.MULTILINE):
                documented.update(re.findall(r"`(-[-\w]+)", cell))
    assert documented == flags_of(framebus.commands[name])


@pytest.mark.parametrize("name", framebus.commands)
def test_help_has_an_example(name):
    examples = re.findall(rf"^ *(framebus {name}\b.*)", framebus.commands[name].help, re.MULTILINE)
    assert examples
    for example in examples:
        assert_understood(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_links_exist(page):
    text = page.read_text()
    for block in re.findall(r"```(?:sh|text)\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^ *(?:\$ )?(framebus .*)", block, re.MULTILINE):
            assert_understood(line)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}
