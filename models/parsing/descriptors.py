"""The topics that are not entities of the graph: moods, audiences, periods, popularity levels and sequels."""

import re
from collections.abc import Callable, Iterator
from itertools import product

from graphstore.text.word_lists import load_word_lists
from models.parsing.types import Topic, TopicKind, TopicMention

CHILD_AUDIENCE = "for kids"
_DECADE_NAMES = load_word_lists("en")["decades"]
_PERIOD = re.compile(
    rf"\b(?:(?P<century>19|20)?(?P<tens>\d)0['’]?s|(?P<decade_name>{'|'.join(_DECADE_NAMES)})"
    r"|(?P<era>this|21st|last|20th) century(?! fox)"  # not the studio `20th Century Fox`
    r"|between (?P<min_year>\d{4}) and (?P<max_year>\d{4})"
    r"|(?P<relation>before|pre|older than|after|post|since|newer than|from|made in|released in)"
    r"[ -](?P<year>[12]\d{3}))\b"
)


def generate_descriptors(resolve_genre_nodes: Callable[[str], frozenset[int]]) -> Iterator[tuple[str, Topic]]:
    """Yield each descriptor's phrase and topic. `resolve_genre_nodes` maps a mood's genre groups to their nodes."""
    lists = load_word_lists("en")
    for key, phrases in lists.items():
        list_kind, _, genre_groups = key.partition(": ")
        keywords = (*phrases,) if list_kind == "graded mood" else ()
        if genre_groups and ((nodes := resolve_genre_nodes(genre_groups)) or keywords):
            for phrase in phrases:
                yield phrase, Topic(TopicKind.MOOD, phrase.replace("-", " "), nodes, keywords=keywords)
    if nodes := resolve_genre_nodes("children's, family; animation"):
        ages = map("-".join, product(map(str, range(2, 12)), ("year", "years"), ("old", "olds")))
        yield from product([*lists["children"], *ages], [Topic(TopicKind.MOOD, CHILD_AUDIENCE, nodes)])
    unpopular_phrases = [*lists["obscure"], *map("-".join, product(lists["less"], [*lists["popular"], "known"]))]
    yield from product(unpopular_phrases, [Topic(TopicKind.POPULARITY, "little known", bounds=(0, 0.8))])
    yield from product(lists["popular"], [Topic(TopicKind.POPULARITY, "well known", bounds=(0.8, 1))])
    yield from product(lists["recent"], [Topic(TopicKind.YEARS, "recent", bounds=(0.75, 1))])
    yield from product(lists["old"], [Topic(TopicKind.YEARS, "old", bounds=(0, 0.2))])
    yield from product(["sequel", "sequels"], [Topic(TopicKind.SEQUEL, "numbered sequels")])


def find_periods(lowercase_text: str) -> Iterator[TopicMention]:
    """Yield each decade, century and range of years. The years 2 and 9999 are the bounds of an open range."""
    for match in _PERIOD.finditer(lowercase_text):
        relation, year = match["relation"], int(match["year"] or 2000)
        if match["min_year"]:
            bounds = int(match["min_year"]), int(match["max_year"])
            name = f"from {bounds[0]} to {bounds[1]}"
        elif relation in ("before", "pre", "older than") or match["era"] in ("last", "20th"):
            name, bounds = f"from before {year}", (2, year - 1)
        elif relation in ("from", "made in", "released in"):
            name, bounds = f"from {year}", (year, year)
        elif relation or match["era"]:
            year += relation not in ("since", None)  # `since 1990` includes 1990, and `after 1990` does not
            name, bounds = f"from {year} or later", (year, 9999)
        else:  # without a century, the `00s` and `10s` are after 2000, and the `20s` to `90s` before it
            tens = int(match["tens"] or 2 + _DECADE_NAMES.index(match["decade_name"]))
            year = int(match["century"] or (19 if tens > 1 else 20)) * 100 + 10 * tens
            name, bounds = f"from the {year}s", (year, year + 9)
        yield TopicMention(*match.span(), Topic(TopicKind.YEARS, name, bounds=bounds), is_hard_constraint=True)
