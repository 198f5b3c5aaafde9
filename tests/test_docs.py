"""The manual covers every setting, route and command, and its links lead somewhere."""

import re

import pytest

from docs import reference

PAGES = sorted([*reference.DOCS.glob("*.md"), *reference.DOCS.parent.glob("*.md")])


def test_the_reference_is_up_to_date():
    for path, content in reference.pages().items():
        assert path.read_text() == content, "run `python -m docs.reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (reference.DOCS.parent / "README.md").read_text()
    assert [page.name for page in reference.DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []
