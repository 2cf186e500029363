"""Build a snapshot's vocabulary, and encode items, reviews and messages as word indices."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

import numpy as np

from graphstore.snapshot import IntArray, Ragged
from graphstore.snapshot.types import SPECIAL_WORDS, UNKNOWN_INDEX
from graphstore.text.idf import compute_idf
from graphstore.text.tokens import is_content_word, tokenize_text

MAX_REVIEW_WORDS = 32
_MIN_WORD_COUNT = 2
_MAX_VOCABULARY_SIZE = 50_000  # excluding SPECIAL_WORDS


class Lexicon(dict[str, int]):
    """Assigns an index to each word at its first lookup, so that texts are stored as integers instead of strings."""

    def __missing__(self, word: str) -> int:
        self[word] = index = len(self)
        return index

    def encode_texts(self, texts: Iterable[Iterable[str]]) -> Ragged:
        """Return the lexicon indices of the tokenized `texts`, as `[text_count, *]`."""
        offsets, values = [0], array("q")
        for words in texts:
            values.extend(map(self.__getitem__, words))
            offsets.append(len(values))
        return Ragged(np.array(offsets), np.asarray(values))

    def build_vocabulary(self, *texts: Ragged) -> tuple[list[str], IntArray]:
        """Return the special words and the most frequent words of `texts`, and each lexicon word's index among them.

        The indices are `[lexicon_size]`, with `UNKNOWN_INDEX` for a word outside the vocabulary.
        """
        counts = sum(np.bincount(corpus.values, minlength=len(self)) for corpus in texts)
        pairs = zip((-np.asarray(counts)).tolist(), self, strict=True)  # (-count, word): ties sort alphabetically
        frequent_pairs = sorted(pair for pair in pairs if -pair[0] >= _MIN_WORD_COUNT and pair[1] not in SPECIAL_WORDS)
        vocabulary = [*SPECIAL_WORDS, *(word for _, word in frequent_pairs[:_MAX_VOCABULARY_SIZE])]
        index_by_word = {word: index for index, word in enumerate(vocabulary)}
        return vocabulary, np.array([index_by_word.get(word, UNKNOWN_INDEX) for word in self], np.int64)


def select_top_tfidf_words(lexicon: Lexicon, reviews: Ragged, texts: Sequence[str]) -> Ragged:
    """Return the lexicon indices of each item's top review words by TF-IDF, in text order, as `[item_count, *]`.

    `reviews` is `[item_count, *]` and contains indices into `texts`. An item's reviews count as one document.
    """
    term_counts = array("i")  # aligned with `words.values`

    def count_words(item: int) -> Iterable[str]:
        counter = Counter(chain.from_iterable(tokenize_text(texts[review]) for review in reviews[item].tolist()))
        term_counts.extend(counter.values())
        return counter

    words = lexicon.encode_texts(map(count_words, range(len(reviews))))
    document_count = np.count_nonzero(reviews.lengths)
    document_frequencies = np.bincount(words.values, minlength=len(lexicon))
    # A word that occurs for only one item, such as a character's name, cannot relate it to other items.
    is_eligible = (document_frequencies >= _MIN_WORD_COUNT) & np.fromiter(map(is_content_word, lexicon), bool)
    idf = compute_idf(document_frequencies, int(document_count)) * is_eligible
    top_words = []
    for item, item_counts in enumerate(np.split(np.asarray(term_counts), words.offsets[1:-1])):
        weights = item_counts * idf[words[item]]
        top_positions = np.argsort(-weights, kind="stable")[: min(MAX_REVIEW_WORDS, np.count_nonzero(weights))]
        top_words.append(words[item][np.sort(top_positions)].tolist())
    return Ragged.from_lists(top_words)


def map_to_vocabulary(texts: Ragged, vocabulary_indices: IntArray, *, keep_unknown: bool) -> Ragged:
    """Convert `texts` from lexicon indices to vocabulary indices. Unknown words are dropped unless `keep_unknown`."""
    encoded = Ragged(texts.offsets, vocabulary_indices[texts.values])
    return encoded if keep_unknown else encoded.filter_values(encoded.values != UNKNOWN_INDEX)


def join_unknown_words(texts: Ragged, lexicon: Lexicon, vocabulary_indices: IntArray) -> list[str]:
    """Return, for each of `texts`, the words that are outside the vocabulary, joined by spaces."""
    words, unknown = list(lexicon), texts.filter_values(vocabulary_indices[texts.values] == UNKNOWN_INDEX)
    unknown_words = [words[index] for index in unknown.values.tolist()]
    return [" ".join(unknown_words[start:end]) for start, end in pairwise(unknown.offsets.tolist())]
