"""The format of the request files, in which each array of tables holds the cases of one kind."""

import re
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

SPLITS = ("development", "held_out")


class PageAction(BaseModel, extra="forbid"):
    """An action that changes the cards on the screen without a message."""

    remove: int | None = None  # the position of the removed card, from 1
    tail: float | None = None  # the new tail penalty


class Case(BaseModel, extra="forbid"):
    """A conversation, and conditions on its last answer. The case passes if all conditions hold.

    A title without a year matches every version. A card is a position, from 1, on the screen before the last message.
    """

    kind: str
    catalogue: Literal["films", "shop"] = "films"
    steps: list[str | PageAction]  # a string is a user's message
    top: int = 10  # the length of the list that the conditions apply to
    min_count: int = 1
    titles: list[str] = []  # at least `min_count` items have one of these titles
    genres: list[str] = []  # at least `min_count` items have one of these genres
    absent_titles: list[str] = []
    absent_genre: str | None = None  # at most two items have it, since an item has several genres
    # The list shares more items with that of the last message's paraphrase `nearer` than with that of `farther`.
    # In both, `{N}` is the title of card N.
    nearer: str | None = None
    farther: str | None = None
    unknown_title: str | None = None  # the reply repeats it, and no reason takes a part of it for a request
    missing_genre: str | None = None  # a sentence of the reply names it with a negation
    described_card: int | None = None  # the reply quotes this card's title and no other
    rejected_card: int | None = None  # the reply names this card, and the list lacks it


def read_cases(split):
    """Return the cases of `split`, in file order."""
    tables_by_kind = tomllib.loads(Path(__file__).with_name(f"{split}.toml").read_text(encoding="utf-8"))
    return [Case(kind=kind, **table) for kind, tables in tables_by_kind.items() for table in tables]


def strip_year(title):
    """Return `title` without its trailing year."""
    return re.sub(r"\s*\(\d{4}\)$", "", title)


def count_matches(titles, expected_titles):
    """Return how many of the distinct `expected_titles` occur in `titles`, so that versions of one film count once."""
    names = {*titles, *map(strip_year, titles)}
    return len(names & set(expected_titles))


def validate_titles(cases, catalogue_titles):
    """Raise `ValueError` if `catalogue_titles` lacks an expected title of `cases`, or has an `unknown_title`."""
    names = {*catalogue_titles, *map(strip_year, catalogue_titles)}
    if missing_titles := {title for case in cases for title in case.titles + case.absent_titles} - names:
        raise ValueError(f"The catalogue lacks {len(missing_titles)} expected titles, such as {min(missing_titles)!r}.")
    if known_titles := {case.unknown_title for case in cases} & names:
        raise ValueError(f"The catalogue has the unknown_title {min(known_titles)!r}.")
