"""English lemmas and word classes. The word lists are fixed, so they also work for a catalogue without any text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from graphstore.text.names import split_normalized_words
from graphstore.text.tokens import HAN_PATTERN, STOPWORDS
from graphstore.text.word_lists import load_word_lists
from graphstore.text.word_vectors import get_word_rank

_LEMMA_CACHE_SIZE = 2**14
_MAX_COMMON_RANK = 1000


def make_word_set(words: str) -> frozenset[str]:
    """Return the set of normalized words in the whitespace-separated string `words`."""
    return frozenset(split_normalized_words(words))


_WORD_LISTS = load_word_lists("en")
FUNCTION_WORDS = make_word_set(" ".join([*STOPWORDS, *_WORD_LISTS["function_words"]]))
_CONVERSATION_WORDS = make_word_set(" ".join(_WORD_LISTS["conversation_words"]))
CATEGORY_NOUNS = make_word_set(" ".join(_WORD_LISTS["category_nouns"]))


@lru_cache(_LEMMA_CACHE_SIZE)
def lemmatize(word: str) -> str:
    """Return the dictionary form of the lowercase `word`: `wolf` for `wolves`, `run` for `running`."""
    if not word.isalpha() or HAN_PATTERN.match(word):
        return word
    import simplemma  # imported lazily, because it is not installed on a training host

    # `low_memory=True` would save about 20 MB, but makes each lookup five times slower, which slows down ingest.
    return simplemma.lemmatize(word, lang="en").lower()


def generate_stems(word: str) -> Iterator[str]:
    """Yield the forms under which to look up the lowercase `word`: the word itself, then its base form if any."""
    yield word
    if (lemma := lemmatize(word)) != word:
        yield lemma
    elif len(word) > 3 and word.endswith("s"):  # the dictionary lacks plurals of brands and slang, such as `romcoms`
        yield word[:-1]


def pluralize(noun: str) -> str:
    """Return the regular plural of `noun`, such as `comedies` for `comedy`, to index a genre under both forms."""
    return re.sub("y$", "ie", noun) + "s"


def is_conversation_word(word: str) -> bool:
    """Return whether `word` is a function word, or is typical of requests and opinions, such as `recommends`."""
    stems = generate_stems(word) if word.endswith(("s", "ed", "ing")) else [word]  # `Taken` is more often a title
    return word in FUNCTION_WORDS or not _CONVERSATION_WORDS.isdisjoint(stems)


def is_common_word(word: str) -> bool:
    """Return whether `word` is a conversation word or another frequent English word, such as `house`."""
    return is_conversation_word(word) or min(map(get_word_rank, generate_stems(word))) < _MAX_COMMON_RANK
