"""The manual's pages, and the code that they show."""

import re
from typing import NamedTuple

from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
FENCED = re.compile(r"^ *```(\w*) ?(\S*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    file: str  # the name that the reader is to save it under, if any
    text: str


def blocks(text):
    return [Block(*found) for found in FENCED.findall(text)]


def section(page, heading):
    return (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
