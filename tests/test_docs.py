import re
from pathlib import Path

import pytest

import recallcheck

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def test_the_api_page_lists_every_public_name():
    """Each public module's own page has a test like this."""
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in recallcheck.__all__ if f"`{name}`" not in page] == []


def test_the_api_pages_example_runs():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S):
        exec(example, names)
    assert names["hit"].memory.user_id == "ann"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_ci_calls_the_readmes_test_command():
    [command] = re.findall(r"^python3 .* -s tests$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci" / "run").read_text()
