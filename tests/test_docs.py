"""The manual agrees with the code."""

import re
from pathlib import Path

import pytest

from docs.generate_tables import PAGE, update_sections

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


def test_generated_tables_are_current():
    assert PAGE.read_text().count("<!-- make docs:") == 2
    assert PAGE.read_text() == update_sections(PAGE.read_text()), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_source_paths_exist(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)
    for path in re.findall(
        r"[` ]((?:crwd|clients|tests|benchmarks)/[\w./]+(?:/|\.py))[`\n]", page.read_text()
    ):
        assert (ROOT / path).exists() or path == "tests/test_index.py"
