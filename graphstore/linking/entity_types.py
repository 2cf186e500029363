"""Normalize a node's types, and qualifiers such as the one in `Alien (film)`, to kinds such as `film` or `book`."""

import re
from collections.abc import Iterable

from graphstore.readers.triples.terms import get_local_name

# The words that start with `q` and a digit are Wikidata class ids.
_SYNONYMS_BY_KIND = {
    "film": "movie televisionfilm q11424 q24862 q24869 q93204 q202866 q226730 q506240 q29168811",
    "book": "novel novella writtenwork q571 q8261 q7725634 q47461344",
    "artist": "band musicalartist musicgroup musician singer rapper group duo q215380",
    "album": "musicalbum ep q482994",
    "song": "single musicrecording q7366 q134556",
    "series": "televisionshow tvseries miniseries q5398426",
    "game": "videogame boardgame q7889",
}
_KIND_BY_WORD = {word: kind for kind, synonyms in _SYNONYMS_BY_KIND.items() for word in (kind, *synonyms.split())}
_GENERIC_KINDS = {"", "thing", "resource", "work", "creativework", "agent", "namedindividual", "q386724"}
KNOWN_KINDS = frozenset(_SYNONYMS_BY_KIND)


def get_type_kind(name: str) -> str:
    """Return the kind of a type: `film` for `Film`, `dbo:Film` or `http://schema.org/Movie`.

    The kind of a type without synonyms is its normalized name.
    """
    word = re.sub(r"[\W_]", "", get_local_name(name).rpartition(":")[2]).lower()
    return _KIND_BY_WORD.get(word, word)


def get_type_kinds(names: Iterable[str]) -> set[str]:
    """Return the kinds of the types `names`, without generic kinds such as `thing`."""
    return set(map(get_type_kind, names)) - _GENERIC_KINDS


def get_qualifier_kind(qualifier: str) -> str:
    """Return the kind that `qualifier` ends with: `film` for `2010 American film`, and "" for a year alone."""
    words = re.findall(r"[^\W\d_]+", qualifier.lower())
    if words[-1:] == ["series"] and words[-2:] != ["tv", "series"] and len(words) > 1:
        return "".join(words[-2:])  # `film series` is a kind of its own, neither `film` nor `series`
    return get_type_kind(words[-1]) if words else ""
