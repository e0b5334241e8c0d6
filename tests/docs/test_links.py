"""Every relative link in the Markdown files leads to a file, and to a heading in it."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[2]

FENCED = re.compile(r"^ *(`{3,}).*?^ *\1 *$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"(`+).+?\1", re.DOTALL)
HEADING = re.compile(r"^#{1,6} +(.+)$", re.MULTILINE)
INLINE_LINK = re.compile(r"\]\(<?([^\s)>]+)")
LINK_DEFINITION = re.compile(r"^\[[^\]]+\]: +(\S+)", re.MULTILINE)


def pages() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.check_output([*command, "*.md"], cwd=ROOT, text=True)
    names = [name for name in listed.split("\0") if (ROOT / name).is_file()]
    assert "README.md" in names
    return names


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The ids that GitHub gives the headings. Repeats end in -1, -2 and so on."""
    seen: Counter[str] = Counter()
    found = set()
    for heading in HEADING.findall(prose(page)):
        text = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        slug = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return found


def broken_links(page: Path) -> list[str]:
    text = CODE.sub("", prose(page))
    broken = []
    for link in INLINE_LINK.findall(text) + LINK_DEFINITION.findall(text):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        names_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or names_heading and url.fragment not in anchors(target):
            broken.append(link)
    return broken


@pytest.mark.parametrize("name", pages())
def test_every_link_resolves(name: str) -> None:
    assert broken_links(ROOT / name) == []


def test_a_missing_file_or_heading_is_found(tmp_path: Path) -> None:
    (tmp_path / "a.md").write_text("# `A`, b\n## Two\n## Two\n```sh\n# Comment\n```\n")
    good = ["a.md", "a.md#a-b", "a.md#two-1", "#own", "https://example.org/b.md"]
    bad = ["b.md", "a.md#two-2", "a.md#comment", "#two"]
    links = "\n".join(f"[text]({link})" for link in good + bad)
    (tmp_path / "page.md").write_text(f"# Own\n`[code](c.md)`\n{links}\n")
    assert broken_links(tmp_path / "page.md") == bad
