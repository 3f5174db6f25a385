"""`python -m tests.test_manual` writes docs/checks.md again from the checks' docstrings."""

import re

from envdoctor.engine.catalogue import built_in_ids, listing_order, load_built_in
from tests.support.tools import PROJECT

PAGE = PROJECT / "docs" / "checks.md"
OPENING = """\
# The checks

<!-- Made from the checks' docstrings by `python -m tests.test_manual`. -->

`envdoctor list ID` prints the same text. [Using envdoctor](usage.md) says what the severities and
statuses mean.
"""


def checks_page():
    sections = [OPENING]
    for check in sorted(map(load_built_in, built_in_ids()), key=listing_order):
        used = "\n\n`healthcheck` runs it." if check.healthcheck else ""
        sections.append(f"## {check.id}\n\n{as_markdown(check.description)}{used}\n")
    return "\n".join(sections)


def as_markdown(text):
    """Outside code spans, `__init__` and `*` would turn into emphasis."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"[*<]|(?<!\w)_+|_+(?!\w)", _escaped, part) for part in parts[::2]]
    return "`".join(parts)


def _escaped(found):
    return "".join(f"\\{character}" for character in found[0])


def test_the_checks_page_is_current():
    assert PAGE.read_text() == checks_page(), "run: python -m tests.test_manual"


def test_every_link_between_pages_leads_somewhere():
    for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"


if __name__ == "__main__":
    PAGE.write_text(checks_page())
