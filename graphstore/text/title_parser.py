"""Parse a catalogue title, such as `Postman, The (Postino, Il) (1994)`, into its name, qualifier and year."""

import re
from typing import NamedTuple

# Matches ` (1979)`, `（2004）` and ` (0)`, which some catalogues write for an unknown year.
YEAR_IN_PARENTHESES = re.compile(r"\s*[(（]\s*(\d{4}|0)\s*[)）]")
_TRAILING_YEAR = re.compile(rf"{YEAR_IN_PARENTHESES.pattern}\s*$")  # `Alien (1979)`
_TRAILING_QUALIFIER = re.compile(r"\s*\(([^()]*)\)$")  # `Tom Hardy (actor)`
_TRAILING_ARTICLE = re.compile(r"(.+), (The|An?|L[ae]s?|El|Il|D(?:er|ie|as))")  # `Matrix, The` or `Boot, Das`


class ParsedTitle(NamedTuple):
    """The parts of a catalogue title."""

    name: str  # without the qualifier and the year, and with its article in front
    qualifier: str  # a category or an alternative title; empty if there is none
    year: str  # empty if it is unknown
    full_name: str  # the title without its year, otherwise unchanged


def parse_title(title: str) -> ParsedTitle:
    """Parse `Postman, The (Postino, Il) (1994)` into the name `The Postman`, qualifier `Il Postino` and year `1994`."""
    if not ("(" in title or "（" in title or "," in title):  # most entity names; skips three pattern searches
        return ParsedTitle(title.strip(), "", "", title)
    full_name, year = split_title(title)
    name, qualifier = split_qualifier(full_name)
    return ParsedTitle(
        move_article_to_front(name.strip()), move_article_to_front(qualifier.removeprefix("a.k.a. ")), year, full_name
    )


def split_title(title: str) -> tuple[str, str]:
    """Split `Alien (1979)` into `Alien` and `1979`. The year is empty if it is missing or 0."""
    name, year = _split_suffix(title, _TRAILING_YEAR)
    return name, year.lstrip("0")


def split_qualifier(name: str) -> tuple[str, str]:
    """Split `Tom Hardy (actor)` into `Tom Hardy` and the qualifier `actor`, which is empty if it is missing."""
    return _split_suffix(name, _TRAILING_QUALIFIER)


def move_article_to_front(name: str) -> str:
    """Turn `Matrix, The` into `The Matrix`, for English, French, Spanish, Italian and German articles."""
    match = _TRAILING_ARTICLE.fullmatch(name)
    return f"{match[2]} {match[1]}" if match else name


def _split_suffix(text: str, suffix_pattern: re.Pattern[str]) -> tuple[str, str]:
    """Return the text before the suffix, and the pattern's group. A match of all of `text` is not a suffix."""
    match = suffix_pattern.search(text)
    return (text[: match.start()], match[1]) if match and match.start() else (text, "")
