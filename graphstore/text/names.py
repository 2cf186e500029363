"""Normalize names and search among them, tolerating typos and differences in case, accents, articles and years."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphstore.text.title_parser import parse_title, split_qualifier
from graphstore.text.tokens import split_words

ARTICLES = frozenset({"the", "a", "an"})
_APOSTROPHE_OR_ACCENT = re.compile("['’\u0300-\u036f]")  # after NFKD, removing these turns `amélie's` into `amelies`
# Characters that NFKD does not decompose into an ASCII letter and an accent.
_ASCII_EQUIVALENTS = str.maketrans({"$": "s", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "&": "and"})
# Maps `two` and `ii` to `2`. The numerals `i` and `v` are omitted, because they are usually a pronoun and `versus`.
DIGITS_BY_NUMBER_WORD = {
    word: str(number)
    for words in ("one two three four five six seven eight nine ten eleven twelve", "1 ii iii iv 5 vi vii viii ix")
    for number, word in enumerate(words.split(), 1)
}
_GENRE_PREDICATE = re.compile(r"genre|^tag|subject|categor|style", re.IGNORECASE)
_MIN_SIMILARITY = 0.7
_MAX_QUERY_LENGTH = 200  # characters


class NameMatch(NamedTuple):
    """One result of a name search."""

    row: int
    score: float  # 1 for an identical name, down to about 0.6


def normalize_word(word: str) -> str:
    """Normalize the case, accents, apostrophes and number words of one result of `split_words`."""
    word = word.casefold()
    if not (word.isascii() and word.isalnum()):
        word = _APOSTROPHE_OR_ACCENT.sub("", unicodedata.normalize("NFKD", word)).translate(_ASCII_EQUIVALENTS)
    return DIGITS_BY_NUMBER_WORD.get(word, word)


def split_normalized_words(name: str) -> list[str]:
    """Split `name` into normalized words: `oceans` and `11` for `Ocean's Eleven`."""
    return [normalize_word(word) for word in split_words(name)]


def strip_article(words: list[str]) -> list[str]:
    """Return `words` without a leading English article, unless the article is the only word."""
    return words[1:] if len(words) > 1 and words[0] in ARTICLES else words


def format_entity_name(name: str) -> str:
    """Return the display name of an entity: `Sea stories` for `Category:Sea stories`, `Pop` for `Pop (genre)`."""
    return split_qualifier(name.removeprefix("Category:"))[0]


def shorten_predicate(predicate: str) -> str:
    """Return the local name of `predicate`: `director` for `http://dbpedia.org/ontology/director` or `dbo:director`."""
    return re.split(r"[/#:]", predicate)[-1]


def is_genre_predicate(predicate: str) -> bool:
    """Return whether the short name `predicate` assigns a genre, tag, subject, category or style."""
    return bool(_GENRE_PREDICATE.search(predicate))


class NameIndex:
    """A fuzzy search index of `names`. Among matches with equal scores, higher `weights`, such as popularity, win."""

    def __init__(self, names: Sequence[str], weights: Sequence[float] | None = None) -> None:
        self._names = names
        self._keys = [" ".join(strip_article(split_normalized_words(parse_title(name).name))) for name in names]
        self._weights = np.zeros(len(names)) if weights is None else np.asarray(weights, float)

    def find_matches(self, text: str, k: int = 10) -> list[NameMatch]:
        """Return the `k` best matches for `text`, best first.

        An identical name scores 1, and a name that is equal after normalization 0.99, or 0.98 if only its year or
        qualifier is missing from `text`. A name that contains `text` scores 0.8 to 0.88, and a name with a similar
        spelling 0.9 times its similarity.
        """
        text = text.strip()[:_MAX_QUERY_LENGTH]
        query_words = strip_article(split_normalized_words(text))
        scores = self._score_names(query_words)
        if len(query_words) > 1:  # the query may end in a year or a qualifier, as `amelie 2001` does
            name_words = strip_article(split_normalized_words(parse_title(re.sub(r"\s+\d{4}$", "", text)).name))
            if name_words != query_words:
                scores = np.maximum(scores, self._score_names(name_words) - 0.02)
        # A query without words, such as `...`, has no scores, but can still be identical to a name.
        for row in np.flatnonzero(scores > 0.9).tolist() if query_words else range(len(self._names)):
            if self._names[row] == text:
                scores[row] = 1
            elif query_words and strip_article(split_normalized_words(self._names[row])) == query_words:
                scores[row] = 0.99
        rows = np.flatnonzero(scores)
        rows = rows[np.lexsort((-self._weights[rows], -scores[rows]))[:k]]
        return [NameMatch(row, round(float(scores[row]), 3)) for row in rows.tolist()]

    def _score_names(self, query_words: list[str]) -> "np.ndarray[tuple[int], np.dtype[np.float64]]":
        """Return a `[name_count]` array of scores by edit distance and containment, with 0 for no match."""
        from rapidfuzz import process  # training imports this module, on hosts that lack RapidFuzz
        from rapidfuzz.distance import OSA

        query, scores = " ".join(query_words), np.zeros(len(self._keys))
        if not query:
            return scores
        similar_keys = process.extract(
            query, self._keys, scorer=OSA.normalized_similarity, score_cutoff=_MIN_SIMILARITY, limit=None
        )
        for key, similarity, row in similar_keys:
            scores[row] = 0.98 if key.replace(" ", "") == "".join(query_words) else 0.9 * similarity
        for row, key in enumerate(self._keys):
            # The query must start at a word boundary, as `toy st` does in `toy story`. It scores higher if it starts
            # the name, and if it also ends at a word boundary.
            if query in key and f" {query}" in f" {key}":
                scores[row] = max(scores[row], 0.8 + 0.05 * key.startswith(query) + 0.03 * (f"{query} " in f"{key} "))
        return scores
