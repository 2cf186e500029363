"""Tests of the relative links in the README and the docs."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, REPOSITORY_ROOT, find_inline_tokens, parametrize_pages, parse_markdown_tokens


def get_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = [
        inline_token.children
        for token, inline_token in pairwise(parse_markdown_tokens(page))
        if token.type == "heading_open"
    ]
    return {
        re.sub(r"[^\w -]", "", "".join(span.content for span in heading)).lower().replace(" ", "-")
        for heading in headings
    }


def find_relative_links(page):
    """Yield (URL, target path, anchor) for each relative link and image in `page`."""
    for span in find_inline_tokens(page, "link_open", "image"):
        link = urlsplit(span.attrs.get("href") or span.attrs["src"])
        if not link.scheme:
            yield link.geturl(), (page.parent / unquote(link.path)).resolve() if link.path else page, link.fragment


def find_broken_links(page):
    return [
        link
        for link, file, anchor in find_relative_links(page)
        if not file.exists() or (anchor and anchor not in get_heading_anchors(file))
    ]


@parametrize_pages
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_readme_links_to_each_page(page):
    assert page in {file for _, file, _ in find_relative_links(REPOSITORY_ROOT / "README.md")}


def test_missing_file_and_anchor_are_detected(tmp_path):
    (page := tmp_path / "a.md").write_text("# Use `it`, now\n[a](#use-it-now) [b](a.md#use-it) ![c](c.png) [d](a.md)")
    assert find_broken_links(page) == ["a.md#use-it", "c.png"]
