"""Generate the spellings under which a title is indexed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from graphstore.text.english import FUNCTION_WORDS, is_conversation_word, make_word_set
from graphstore.text.names import split_normalized_words, strip_article
from graphstore.text.title_parser import ParsedTitle

# `The Godfather: Part II` is also indexed as `godfather 2` (shortened) and `the godfather` (partial).
FULL, SHORTENED, PARTIAL = range(3)

_INSTALMENT_WORDS = make_word_set("part vol volume chapter episode season")
# `Terminator 2: Judgment Day`, `Mission: Impossible - Ghost Protocol` or `Frankenstein; or The Modern Prometheus`
_SUBTITLE_SEPARATOR = re.compile(r":\s| [–—-] |：| or(?:: | (?=\())|[,;] or ")
_SERIES_PREFIX = re.compile(r"(\S+ .+?) and the [A-Z]")  # `Harry Potter` in `Harry Potter and the Goblet of Fire`
# `Enamel Mug 350 ml`, `Wool Socks 6-pack` or `Wine Glasses, set of 4`
_QUANTITY_SUFFIX = re.compile(r"(?i),? (?:\d[\d.,]* ?(?:ml|cl|l|g|kg|oz|lbs?|mm|cm|[ -]?pack)|(?:set|pack) of \d+)$")


def generate_variants(titles: Sequence[ParsedTitle]) -> Iterator[tuple[int, list[str], int]]:
    """Yield the row, the normalized words and the variant of each spelling, with a title's full spellings first."""
    series_counts = Counter(match[1] for title in titles if (match := _SERIES_PREFIX.match(title.name)))
    for row, title in enumerate(titles):
        partial_spellings = _find_partial_spellings(title.name, series_counts)
        for spelling in dict.fromkeys([title.full_name, title.name, *partial_spellings]):
            words = split_normalized_words(spelling)
            variant = FULL if spelling in (title.full_name, title.name) else PARTIAL
            compact_words = [  # `kill bill 2` for `Kill Bill: Vol. 2`
                word for word, after in pairwise([*words, ""]) if not (word in _INSTALMENT_WORDS and after.isdigit())
            ]
            forms = [words, strip_article(words), compact_words, strip_article(compact_words)]
            if "&" in spelling:  # `fast furious` for `Fast & Furious`
                forms.append([word for word in words if word != "and"])
            for index, form in enumerate(dict.fromkeys(map(tuple, filter(None, forms)))):
                yield row, list(form), max(variant, SHORTENED if index else FULL)


def _find_partial_spellings(name: str, series_counts: Counter[str]) -> list[str]:
    """Return the parts of `name` that can stand for it: `A`, `C`, `A B` and `A C` for `A: B - C`."""
    is_in_series = (series_match := _SERIES_PREFIX.match(name)) and series_counts[series_match[1]] > 1
    main_title, *subtitles = name.split(" and the ", 1) if is_in_series else _SUBTITLE_SEPARATOR.split(name)
    parts = [name[: quantity_match.start()]] if (quantity_match := _QUANTITY_SUFFIX.search(name)) else []
    if subtitles:
        parts += [main_title, subtitles[-1], f"{main_title} {subtitles[0]}", f"{main_title} {subtitles[-1]}"]

    def is_informative(part: str) -> bool:
        """Reject `Part 2` and `The Movie`, and a subtitle with one content word, such as `Resurrection`."""
        words = [word for word in split_normalized_words(part) if word not in FUNCTION_WORDS]
        is_generic = all(is_conversation_word(word) or word.isdigit() or word in _INSTALMENT_WORDS for word in words)
        return not is_generic and (len(words) > 1 or part == main_title or not subtitles)

    return list(filter(is_informative, parts))
