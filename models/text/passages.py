"""The strings that the encoder reads for items, reviews and messages. Training and serving both use this module."""

import re
from collections.abc import Sequence

MAX_ITEM_TOKENS = 128
MAX_REVIEW_TOKENS = 96
MAX_MESSAGE_TOKENS = 64
MAX_REVIEWS_PER_ITEM = 4
_MAX_CHARACTERS_PER_TOKEN = 8  # a generous bound, which saves tokenizing text that is truncated anyway
_YEAR_SUFFIX_PATTERN = re.compile(r" ?\((?:18|19|20)\d\d\)")


def _truncate_text(text: str, max_tokens: int) -> str:
    return " ".join(text[: max_tokens * _MAX_CHARACTERS_PER_TOKEN].split())


def format_item(item_id: str, title: str, genres: Sequence[str], description: str) -> str:
    """Return an item's title, genres and description as one passage. A `title` that equals `item_id` is omitted."""
    parts = ["" if title == item_id else title, ", ".join(genres), description]
    return _truncate_text(". ".join(filter(None, parts)), MAX_ITEM_TOKENS)


def format_review(text: str) -> str:
    """Return the start of a review."""
    return _truncate_text(text, MAX_REVIEW_TOKENS)


def format_message(text: str) -> str:
    """Return a message without the year suffixes of its titles, which stored dialogues have and live users omit."""
    text = text.encode(errors="replace").decode()  # a tokenizer rejects lone surrogates, which JSON allows
    return _YEAR_SUFFIX_PATTERN.sub("", _truncate_text(text, MAX_MESSAGE_TOKENS)).strip()
