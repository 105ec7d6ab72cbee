"""The manual's pages, and the blocks of code in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
_BLOCK = re.compile(
    r"^(?:<!-- needs: (?P<needs>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<source>.*?)\n```$"
    r"(?:\n```text\n(?P<output>.*?)\n```$)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    place: str
    source: str
    needs: str | None
    output: str | None


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return _FENCED.sub("", read(page))


def examples(page):
    text = read(page)
    return [
        Example(
            f"{page.name}:{len(text[: found.start('source')].splitlines())}",
            *found.group("source", "needs", "output"),
        )
        for found in _BLOCK.finditer(text)
        if found["language"] == "python" or found["source"].startswith("%%gpu")
    ]
