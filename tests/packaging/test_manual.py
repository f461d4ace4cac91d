"""The manual's links lead somewhere, its index lists every page, and its messages are real."""

import re

from harness.system import ROOT

INDEX = ROOT / "docs/README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each relative link, as a file and an anchor."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)} -> {target}#{anchor}"
        for page in [*ROOT.glob("*.md"), *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(PAGES) - {target for target, _ in links(INDEX)} == {INDEX}


def test_troubleshooting_quotes_messages_that_the_pooler_has():
    files = [path for path in (ROOT / "src/pooler").rglob("*.[ch]*") if "_test" not in path.name]
    source = "".join(path.read_text() for path in files)
    source = re.sub(r'"\s+"', "", source).replace('\\"', '"')  # Joins strings that span lines.
    page = (ROOT / "docs/guides/troubleshooting.md").read_text()
    cells = re.findall(r"^\| (`[^|]*`) \|", page, re.M)
    messages = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    assert len(messages) > 50
    assert [m for m in messages if not all(part in source for part in m.split("…"))] == []
