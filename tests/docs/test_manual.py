"""The manual's links lead somewhere, and its commands exist."""

import re
from functools import cache
from pathlib import Path

import pytest
from typer.main import get_command

from dispatcher.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert not [link for link, to, at in links(page) if not to.exists() or (at and at not in anchors(to))]


def test_every_page_is_listed_in_the_readme_or_among_the_runbooks():
    lists = ROOT / "README.md", ROOT / "docs" / "runbooks" / "README.md"
    assert set(PAGES[1:]) - {to for each in lists for _, to, _ in links(each)} == set()


@cache
def root_command():
    return get_command(app)


def unknown_in(line):
    command, words = root_command(), line.partition(" -- ")[0].split()
    while hasattr(command, "commands") and words and re.fullmatch("[a-z][a-z-]*", words[0]):
        if (command := command.commands.get(word := words.pop(0))) is None:
            return [word]
    flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    given = (word for word in words if re.fullmatch("--?[a-zA-Z][a-z-]*", word))
    # Short flags may be joined, as in -it.
    return [word for word in given if word not in flags and not {f"-{each}" for each in word[1:]} <= flags]


@each_page
def test_every_command_and_flag_exists(page):
    lines = re.findall(r"(?:^|`|\$ )dispatcher ([^`#|\n]*)", page.read_text(), re.MULTILINE)
    assert not [(line, unknown) for line in lines if (unknown := unknown_in(line))]


def test_a_misspelt_command_or_flag_is_noticed():
    assert [
        unknown_in(each) for each in ("log x", "logs x --tale 3", "sandbox upp", "exec x -iq -- ps -A")
    ] == [
        ["log"],
        ["--tale"],
        ["upp"],
        ["-iq"],
    ]
