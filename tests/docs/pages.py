"""Parsing of the README and the pages in docs/ into Markdown tokens."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse_markdown_tokens(page):
    """Return the block-level tokens of the Markdown file `page`."""
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def find_code_blocks(page, *languages):
    """Return the fenced code blocks of `page` whose language is in `languages`."""
    return [token for token in parse_markdown_tokens(page) if token.type == "fence" and token.info in languages]


def find_inline_tokens(page, *types):
    """Return the inline tokens of `page` whose type is in `types`."""
    return [span for token in parse_markdown_tokens(page) for span in token.children or () if span.type in types]
