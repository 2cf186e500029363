"""Split text into words and tokens. `lowercase_text` and `names.normalize_word` normalize them in a separate step."""

import re
import string
from collections.abc import Iterable
from itertools import accumulate, pairwise

from graphstore.text.word_lists import load_word_lists

HAN_RANGE = "\u3400-\u9fff"  # Chinese characters, for use in a character class
ITEM_SLOT = "<item>"  # the token that replaces a title in a message
HAN_PATTERN = re.compile(f"[{HAN_RANGE}]")
_ALPHANUMERIC = rf"[^\W_{HAN_RANGE}]"  # a letter or digit, but not a Chinese character
# A word includes its combining accents and an inner apostrophe or dollar sign, as in `Ocean's` and `Ke$ha`.
# Each Chinese character is a word, because the segmentation of a name depends on the sentence around it.
_WORD = re.compile(rf"{_ALPHANUMERIC}+(?:['’$]{_ALPHANUMERIC}+|[\u0300-\u036f]{_ALPHANUMERIC}*)*|[{HAN_RANGE}]|&")
# A token is a run of Chinese characters, a word or any other visible character: `喜剧`, `it's` or `!`.
_TOKEN = re.compile(rf"[{HAN_RANGE}]+|{_WORD.pattern}|\S")
WORD_OR_SYMBOL_PATTERN = re.compile(rf"{_WORD.pattern}|\S")
_SEPARATORS = re.sub("['$]", "", string.punctuation)  # the ASCII punctuation that is never inside a word
_ASCII_NORMALIZATION_TABLE = bytes.maketrans(
    (string.ascii_uppercase + _SEPARATORS).encode(), (string.ascii_lowercase + " " * len(_SEPARATORS)).encode()
)

STOPWORDS = frozenset(word for language in ("en", "zh") for word in load_word_lists(language)["stopwords"])


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Find the start and end of each word, for matching names. `&` is a word, and other punctuation is skipped."""
    return [match.span() for match in _WORD.finditer(text)]


def split_words(text: str) -> list[str]:
    """Return the substrings that `find_word_spans` delimits, without normalizing them."""
    return _WORD.findall(text)


def find_token_spans(text: str) -> list[tuple[int, int]]:
    """Find the start and end of each word and punctuation mark. Runs of Chinese characters are segmented."""
    spans = [match.span() for match in _TOKEN.finditer(text)]
    if not HAN_PATTERN.search(text):
        return spans
    import rjieba  # imported lazily, because its dictionary is slow to load

    segmented_spans: list[tuple[int, int]] = []
    for start, end in spans:
        lengths = map(len, rjieba.cut(text[start:end])) if HAN_PATTERN.match(text, start) else [end - start]
        segmented_spans += pairwise(accumulate(lengths, initial=start))
    return segmented_spans


def lowercase_text(text: str) -> str:
    """Lowercase `text` and straighten its apostrophes. The length does not change, so spans stay valid."""
    return text.replace("İ", "I").lower().replace("’", "'")  # İ is the only letter whose lower case is longer


def tokenize_text(text: str) -> list[str]:
    """Return the lowercase tokens that `find_token_spans` delimits. A snapshot's vocabulary consists of these."""
    text = lowercase_text(text)
    if not HAN_PATTERN.search(text):
        return _TOKEN.findall(text)  # the same tokens, without the cost of a match object each
    return [text[start:end] for start, end in find_token_spans(text)]


def normalize_to_bytes(text: str) -> bytes:
    """Encode `text` as UTF-8, lowercase its ASCII letters and replace its ASCII separators with spaces.

    This is much faster than tokenizing. The result has the same words, in far fewer distinct space-separated strings.
    """
    return text.encode().translate(_ASCII_NORMALIZATION_TABLE)


def tokenize_message(text: str, title_spans: Iterable[tuple[int, int]]) -> list[str]:
    """Tokenize `text`, replacing each non-empty `(position, length)` in `title_spans` with one `ITEM_SLOT`."""
    tokens, start = [], 0
    for position, length in sorted(title_spans):
        if length and position >= start:
            tokens += [*tokenize_text(text[start:position]), ITEM_SLOT]
            start = position + length
    return tokens + tokenize_text(text[start:])


def is_content_word(word: str) -> bool:
    """Return whether the lowercase `word` is alphanumeric and not a stopword."""
    return word.isalnum() and word not in STOPWORDS
