"""Normalize catalogue titles and node names for comparison."""

import re
import string
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from graphstore.text.title_parser import parse_title

_ASCII_SEPARATORS = (string.punctuation + " \t\r").encode()
_NON_ASCII_SYMBOL_PATTERN = re.compile(r"[^\x00-\x7f\w]")  # also matches combining accents


class ParsedTitle(NamedTuple):
    """The spelling variants and the year of a catalogue title."""

    spellings: tuple[str, ...]  # a third element is the text in parentheses, which may not be a title
    year: int | None


def parse_catalogue_title(title: str) -> ParsedTitle:
    """Parse `title` into its spellings and year.

    `Postman, The (Il postino) (1994)` has three spellings: the full name, `The Postman` and `Il postino`.
    """
    parsed = parse_title(unquote(title))
    spellings = (parsed.full_name, parsed.name, parsed.qualifier) if parsed.qualifier else (parsed.name,)
    return ParsedTitle(spellings, int(parsed.year) if parsed.year else None)


def normalize_case(text: str) -> str:
    """Apply NFKC and case folding to `text`, and replace typographic apostrophes."""
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def normalize_for_matching(text: str) -> str:
    """Remove case, accents, punctuation and spaces from `text`. Line breaks are preserved, and `&` becomes `and`."""
    text = _NON_ASCII_SYMBOL_PATTERN.sub("", unicodedata.normalize("NFKD", text)) if not text.isascii() else text
    return text.casefold().replace("&", "and").encode().translate(None, _ASCII_SEPARATORS).decode()


def compute_title_keys(names: Sequence[str]) -> list[str]:
    """Return a lookup key for each name: its normalized form without a leading article or a qualifier.

    The names are processed as one string, because a dump has millions of them.
    """
    text = "\n" + "\n".join(name.replace("\n", " ") for name in names)
    text = re.sub(r"\n(?:[Tt]he|[Aa]n?) ", "\n", re.sub(r" \(.*", "", text.replace("_", " ")))
    return normalize_for_matching(text).split("\n")[1 : len(names) + 1]
