"""Find known phrases in a message, ignoring spacing and punctuation, and tolerating one typo in a word."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple, Protocol

from graphstore.text.english import FUNCTION_WORDS
from graphstore.text.names import DIGITS_BY_NUMBER_WORD, normalize_word
from graphstore.text.tokens import find_word_spans

WORD_CACHE_SIZE = 2**14  # entries per cache, which bounds memory use for any input
_MAX_WORD_LENGTH = 24
# A phrase typed without spaces is corrected only from this length: `spidrman` is Spider-Man, `tenet` is not The Net.
_MIN_JOINED_PHRASE_LENGTH = 8
_MAX_TYPOS_PER_PHRASE = 2


class TokenizedText:
    """The words of a text. Indexing returns a normalized word, or the empty string if the index is out of range."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.spans = find_word_spans(text)
        self.normalized_words = [normalize_word(text[start:end]) for start, end in self.spans]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> str:
        return self.normalized_words[index] if 0 <= index < len(self.normalized_words) else ""


class _HasSpan(Protocol):
    """An object with start and end character offsets."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class SpanSelector:
    """A greedy selector of non-overlapping spans, which remembers the selected character offsets between calls."""

    def __init__(self) -> None:
        self.claimed_offsets: set[int] = set()

    def select_non_overlapping[SpanT: _HasSpan](self, candidates: Iterable[SpanT]) -> list[SpanT]:
        """Select each of `candidates` that overlaps no span selected before it, and return them in text order."""
        selected = []
        for candidate in candidates:
            if self.claimed_offsets.isdisjoint(range(candidate.start, candidate.end)):
                self.claimed_offsets.update(range(candidate.start, candidate.end))
                selected.append(candidate)
        return sorted(selected, key=lambda span: span.start)


class PhraseMatch(NamedTuple):
    """An occurrence of a phrase in a text."""

    end_index: int  # the index after its last word
    key: str  # see `make_phrase_key`
    typos: tuple[str, ...]  # the words that were corrected, before correction


def make_phrase_key(words: Iterable[str]) -> str:
    """Join normalized `words` without spaces, so that `spider man` and `spiderman` have the same key."""
    return "".join(words)


def _find_first_with_prefix(sorted_strings: list[str], prefix: str) -> str | None:
    index = bisect_left(sorted_strings, prefix)
    return sorted_strings[index] if index < len(sorted_strings) and sorted_strings[index].startswith(prefix) else None


class PhraseMatcher:
    """A typo-tolerant matcher of `phrases`, each of which is a sequence of normalized words.

    It corrects only the words for which `may_be_typo` returns True.
    """

    def __init__(self, phrases: Iterable[Sequence[str]], may_be_typo: Callable[[str], bool] = bool) -> None:
        self._may_be_typo, keys = may_be_typo, set()
        vocabulary: set[str] = set()
        for phrase in phrases:
            keys.add(make_phrase_key(phrase))
            vocabulary.update(phrase)
        self._sorted_keys = sorted(keys)
        self._correction_targets = vocabulary | {
            key for key in keys if _MIN_JOINED_PHRASE_LENGTH <= len(key) <= _MAX_WORD_LENGTH
        }
        self._sorted_words = sorted(self._correction_targets | DIGITS_BY_NUMBER_WORD.keys())  # for prefix search
        self._sorted_reversed_words = sorted(word[::-1] for word in self._sorted_words)  # for suffix search
        self._get_corrections = lru_cache(WORD_CACHE_SIZE)(self._find_corrections)
        self._get_extensions = lru_cache(WORD_CACHE_SIZE)(self._find_extensions)

    def find_phrases_at(self, words: TokenizedText, start_index: int) -> Iterator[PhraseMatch]:
        """Yield a match for every phrase that starts at the word at `start_index`."""
        partial_matches: list[tuple[int, str, tuple[str, ...]]] = [(start_index, "", ())]  # as in `PhraseMatch`
        while partial_matches:
            index, key_prefix, typos = partial_matches.pop()
            if not (word := words[index]):
                continue
            for key, is_typo, is_complete in self._get_extensions(key_prefix, word, len(typos) < _MAX_TYPOS_PER_PHRASE):
                partial_matches.append(match := (index + 1, key, (*typos, word) if is_typo else typos))
                if is_complete:
                    yield PhraseMatch(*match)

    def _find_extensions(self, key_prefix: str, word: str, allow_typo: bool) -> list[tuple[str, bool, bool]]:
        """Return `(key, is_typo, is_complete)` for each spelling of `word` that continues a phrase after `key_prefix`.

        A function word or a single letter is one edit from dozens of words. It is corrected only after a prefix of five
        characters, and a corrected function word cannot complete a phrase.
        """
        is_ambiguous = word in FUNCTION_WORDS or len(word) < 2
        corrections = self._get_corrections(word) if allow_typo and (len(key_prefix) > 4 or not is_ambiguous) else ()
        return [
            (key, spelling != word, first_key == key and (spelling == word or word not in FUNCTION_WORDS))
            for spelling in (word, *corrections)
            if (first_key := _find_first_with_prefix(self._sorted_keys, key := key_prefix + spelling)) is not None
        ]

    def _find_corrections(self, word: str) -> tuple[str, ...]:
        """Return the known words one deletion, transposition, insertion or substitution away: `matrix` for `matirx`.

        A word that starts or ends with a digit is never corrected.
        """
        if not (len(word) <= _MAX_WORD_LENGTH and word.isascii() and word[0].isalpha() and word[-1].isalpha()):
            return ()
        if not self._may_be_typo(word):
            return ()
        candidates = set()
        for edit_offset in range(len(word) + 1):
            head, tail = word[:edit_offset], word[edit_offset:]
            # An edit here leaves `head` and `tail[2:]` unchanged, so they must start and end a known word.
            if _find_first_with_prefix(self._sorted_words, head) is None:
                break
            if _find_first_with_prefix(self._sorted_reversed_words, tail[2:][::-1]) is None:
                continue
            candidates |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            for suffix in tail, tail[1:]:
                candidates.update([f"{head}{letter}{suffix}" for letter in ascii_lowercase])
        if len(word) > 4:  # phrases have their number words as digits, so `elevn` is corrected to `11`
            candidates.update([DIGITS_BY_NUMBER_WORD[number] for number in candidates & DIGITS_BY_NUMBER_WORD.keys()])
        return tuple(sorted((candidates & self._correction_targets) - {word}))
