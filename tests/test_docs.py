"""Links in the docs, and the pages that the source names, lead somewhere."""

import re

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_SUFFIXES = {".py", ".html", ".h", ".cpp", ".cu", ".cuh", ".cmake"}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(target, folder, default=None):
    name, _, anchor = target.partition("#")
    path = folder / name if name else default
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    targets = re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page))
    assert [target for target in targets if not resolves(target, page.parent, page)] == []


@pytest.mark.parametrize("folder", ["dcpfast", "bench", "cmake", "csrc", "tests"])
def test_the_pages_that_the_source_names_exist(folder):
    missing = [
        f"{path.relative_to(ROOT)}: {target}"
        for path in (ROOT / folder).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
        for target in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
        if not resolves(target, ROOT)
    ]
    assert missing == []
