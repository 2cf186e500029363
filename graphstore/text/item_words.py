"""The words that describe an item, the same for an exported item and a posted one."""

from collections.abc import Iterable

from graphstore.text.title_parser import split_title
from graphstore.text.tokens import is_content_word, tokenize_text


def extract_item_words(title: str, genres: Iterable[str], description: str) -> Iterable[str]:
    """Return an item's distinct content words, including its year and its decade in the form `90s`."""
    name, year = split_title(title)
    dates = [year, f"{year[2]}0s"] if len(year) == 4 else []
    return dict.fromkeys(filter(is_content_word, [*tokenize_text(" ".join([name, *genres, description])), *dates]))
