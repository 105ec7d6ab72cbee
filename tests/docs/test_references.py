"""What the manual points to exists, and what is public is in the manual."""

import re

import pytest

import kernelbook as kb
from kernelbook import lang
from tests.docs.pages import PAGES, ROOT, prose, read

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SOURCE_FOLDERS = ("kernelbook", "tests", "benchmarks", "extension/src")


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_anchors_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    links = re.findall(r"\]\((?!https?:)([^)]*)\)", text)
    assert [link for link in links if not resolves(link, page)] == []


def test_the_notebooks_links_to_the_manual_resolve():
    links = [link for each in NOTEBOOKS for link in re.findall(r"\]\((\.\./[^)]*)\)", read(each))]
    assert links
    assert [link for link in links if not resolves(link, NOTEBOOKS[0])] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []


def test_the_source_files_that_pages_name_exist():
    files = [path.as_posix() for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.*")]
    text = "\n".join(map(prose, PAGES))
    named = set(re.findall(r"`([a-z_/]+\w*\.(?:py|ll|ts))`", text)) - {"run.py"}
    assert "ir/_ops.py" in named
    assert {name for name in named if not any(file.endswith(f"/{name}") for file in files)} == set()


def test_every_public_name_is_described():
    code = " ".join(each for page in PAGES for each in re.findall(r"`[^`]*`", prose(page)))
    assert {*kb.__all__, *lang.__all__} - set(re.findall(r"\w+", code)) == set()
