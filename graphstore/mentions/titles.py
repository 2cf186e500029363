"""Find the item titles in a message, including those that are not in the catalogue.

The phrases that match a catalogue title become token features of a tagger, which `tools/language/train_titles.py`
trains. The tagger decides where titles start and end, so `Alien 5` and `an alien` contain a match, but are not `Alien`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graphstore.mentions.item_codes import ItemCodeMatcher
from graphstore.mentions.tagger import Span, TaggedMessage, Tokens, load_tagger, split_tokens
from graphstore.mentions.title_variants import FULL, PARTIAL, SHORTENED, generate_variants
from graphstore.text.names import split_normalized_words
from graphstore.text.phrases import WORD_CACHE_SIZE, PhraseMatcher, SpanSelector, TokenizedText, make_phrase_key
from graphstore.text.title_parser import YEAR_IN_PARENTHESES, parse_title
from graphstore.text.tokens import HAN_PATTERN
from graphstore.text.word_vectors import UNKNOWN_RANK, get_word_rank

TOKEN_LABELS = ["outside", "start", "inside"]
_FEATURE_COUNT = 18
_START_PENALTY, _CONTINUATION_BONUS = 0.3, 1.5  # in logits; a false title and one cut short link wrong items
# For ranking the items that share a spelling. Users often omit an article, so a shortened variant costs little.
_RANK_PENALTIES = {FULL: 0.0, SHORTENED: 1.0, PARTIAL: 3.75}
_QUOTATION = re.compile(r'“[^“”]{1,200}”|《[^《》]{1,200}》|"[^"]{1,200}"')  # `“Up”`, `《功夫》` or `"Up"`
_MAX_TITLE_LENGTH, _MAX_UNKNOWN_TITLE_LENGTH = 200, 80  # characters
# The name in a span, without outer punctuation, a trailing connector or a year in parentheses.
_NAME = re.compile(r"\w.*?(?=(?: and| or| of)?\W*(?:\d{4}[)）]\W*)?$)")
# `Airplane! (1980)`, `the fly 1986` or `the fly from 1986`, but not the decade in `the fly from 1980s`
_YEAR_AFTER_TITLE = re.compile(rf"[!?.)]*{YEAR_IN_PARENTHESES.pattern}|,? (?:from |the )?((?:19|20)\d\d)\b(?!['’]?s)")
_OLDEST_HINTS, _NEWEST_HINTS = {"original", "old", "older"}, {"new", "newer", "newest", "latest", "remake"}


class TitleMention(NamedTuple):
    """A title in a message, with its character offsets."""

    start: int
    end: int
    items: tuple[int, ...]  # the item rows that it may refer to, most likely first; empty if it is not in the catalogue
    is_exact: bool = True  # it has no typo and omits no part of the title
    # All items with this name or of this series, unless a year selects among them. For a title that is not in the
    # catalogue, the items whose name it contains.
    same_title_items: tuple[int, ...] = ()

    def prefer_items(self, previous_items: Collection[int]) -> "TitleMention":
        """Return this mention with only those of its items that are in `previous_items`, if there are any."""
        items = [row for row in self.items if row in previous_items]
        return self._replace(items=(*items,)) if items else self


class TitleMatch(NamedTuple):
    """A phrase that matches a spelling of a title, but may be ordinary text."""

    span: Span  # character offsets
    word_span: Span
    variants_by_row: dict[int, int]  # the most likely row first
    typos: tuple[str, ...]
    year: str | None  # the year after the phrase
    end: int  # the character offset after the phrase and its year


class TitleMatcher:
    """A matcher of `titles`, by row. `popularity` has a count for each row, and `rows_by_code` maps SKUs to rows."""

    def __init__(
        self, titles: Sequence[str], popularity: Sequence[int] = (), rows_by_code: Mapping[str, int] | None = None
    ) -> None:
        self._code_matcher = ItemCodeMatcher(rows_by_code or {})
        self._titles = [parse_title(title) for title in titles]
        mean_popularity = sum(popularity) / max(len(titles), 1)
        self._popularity = [count / mean_popularity for count in popularity] if mean_popularity else [1.0] * len(titles)
        self._catalogue_features = bool(mean_popularity), math.log10(min(max(len(titles), 100), 10_000)) - 3
        self._variants_by_key: dict[str, dict[int, int]] = defaultdict(dict)  # phrase key -> row -> variant
        variants = list(generate_variants(self._titles))
        for row, words, variant in variants:
            self._variants_by_key[make_phrase_key(words)].setdefault(row, variant)
        self._phrase_matcher = PhraseMatcher(words for _, words, _ in variants)
        self._get_ranked_variants = lru_cache(WORD_CACHE_SIZE)(self._rank_variants)

    def find_titles(
        self, words: TokenizedText, other_name_spans: Sequence[Span] = (), previous_items: Collection[int] = ()
    ) -> list[TitleMention]:
        """Return the non-overlapping titles and item codes of `words`, in text order. An unknown title has no items.

        `other_name_spans` are names such as genres and people. Among remakes, `previous_items` are preferred.
        """
        return [title.prefer_items(previous_items) for title in self.find_all_titles([(words, other_name_spans)])[0]]

    def find_all_titles(self, messages: Sequence[tuple[TokenizedText, Sequence[Span]]]) -> list[list[TitleMention]]:
        """Return `find_titles(words, other_name_spans)` for each of `messages`, running the tagger once."""
        entries = [(words, self.find_matches(words), spans) for words, spans in messages]
        batch = [self.build_tokens(words.text, matches, spans) for words, matches, spans in entries]
        all_titles = []
        for (words, matches, spans), tagged in zip(entries, load_tagger("titles").tag_messages(batch), strict=True):
            titles, name_spans = self._select_titles(words, matches, _find_tagged_spans(tagged)), set(spans)
            all_titles.append([title for title in titles if title.items or title[:2] not in name_spans])
        return all_titles

    def find_known_titles(self, messages: Sequence[tuple[TokenizedText, Sequence[Span]]]) -> list[list[TitleMention]]:
        """Return the titles with items for each `(words, other_name_spans)`, faster than `find_all_titles`."""
        entries = [(words, self.find_matches(words), spans) for words, spans in messages]
        batch = [self.build_tokens(words.text, matches, spans) for words, matches, spans in entries if matches]
        tagged_spans = map(_find_tagged_spans, load_tagger("titles").tag_messages(batch) if batch else ())
        all_titles = (
            self._select_titles(words, matches, next(tagged_spans) if matches else []) for words, matches, _ in entries
        )
        return [[title for title in titles if title.items] for titles in all_titles]

    def get_alternative_items(self, title: TitleMention) -> list[int]:
        """Return the items of `title` after the first, except its duplicates: the same name, with its year or none."""
        best_title, titles = self._titles[title.items[0]], self._titles
        return [
            row
            for row in title.items[1:]
            if titles[row].year not in ("", best_title.year)
            or split_normalized_words(titles[row].name) != split_normalized_words(best_title.name)
        ]

    def find_matches(self, words: TokenizedText) -> list[TitleMatch]:
        """Return the phrases of `words` that match a title, longest first. A typo counts as two characters less."""
        matches = []
        for start_index, (start, _) in enumerate(words.spans):
            for end_index, key, typos in self._phrase_matcher.find_phrases_at(words, start_index):
                # A real word is a typo only within a longer title: `lamps` in `the silence of the lamps`.
                if any(len(key) < (len(word) + 5 if get_word_rank(word) < UNKNOWN_RANK else 4) for word in typos):
                    continue
                span, variants = (start, words.spans[end_index - 1][1]), self._get_ranked_variants(key)
                suffix = _YEAR_AFTER_TITLE.match(words.text, span[1])
                year, end = ((suffix[1] or suffix[2]).lstrip("0"), suffix.end()) if suffix else (None, span[1])
                matches.append(TitleMatch(span, (start_index, end_index), variants, typos, year, end))
        return sorted(matches, key=lambda match: match.span[0] - match.span[1] + 2 * len(match.typos))

    def build_tokens(self, text: str, matches: Sequence[TitleMatch], other_name_spans: Sequence[Span]) -> Tokens:
        """Return the tagger's input, in which each token has the features of the first of `matches` that covers it."""
        tokens = split_tokens(text)
        features = np.zeros((len(tokens.keys), _FEATURE_COUNT), np.float32)
        features[:, :2] = self._catalogue_features
        features[:, 2] = [bool(HAN_PATTERN.match(key)) for key in tokens.keys] if HAN_PATTERN.search(text) else 0
        for start, end in map(tokens.find_index_range, other_name_spans):
            features[start:end, 3] = 1
        for span, _, variants_by_row, typos, _, _ in reversed(matches):
            (start, end), (row, variant) = tokens.find_index_range(span), next(iter(variants_by_row.items()))
            phrase, name = text[slice(*span)], self._titles[row].name
            features[start:end, 6:] = (
                *(0, 0, 1, variant == SHORTENED, variant == PARTIAL),
                *(len(typos), any(get_word_rank(word) < UNKNOWN_RANK for word in typos)),
                *(math.log1p(self._popularity[row]), math.log(end - start), math.log(len(phrase)) - 1),
                *(phrase == name, any(mark in phrase and mark not in name for mark in ".,!?;")),
            )
            # Columns 4 and 5 mark the boundaries of every match, and 6 and 7 only those of the longest.
            features[start, 4:7:2] = features[end - 1, 5:8:2] = 1
        return tokens._replace(features=features)

    def _select_titles(self, words: TokenizedText, matches: list[TitleMatch], spans: list[Span]) -> list[TitleMention]:
        """Select in this order: item codes, matches with an item's year, quotations, and the tagger's `spans`."""
        text, match_by_span = words.text, {match.span: match for match in reversed(matches)}
        titles = [TitleMention(start, end, (row,)) for start, end, row in self._code_matcher.find_codes(text)]
        for match in matches:
            if match.year and any(self._titles[row].year == match.year for row in match.variants_by_row):
                titles.append(self._resolve_match(words, match))
        quotations = {quotation.span() for quotation in _QUOTATION.finditer(text)}
        match_by_start = {match.span[0]: match for match in reversed(matches)}
        for span in [*quotations, *(span for span in spans if span[1] - span[0] <= _MAX_TITLE_LENGTH)]:
            if (name := _NAME.search(text, *span)) and name.span() in match_by_span:
                titles.append(self._resolve_match(words, match_by_span[name.span()]))
            # In Chinese, the tagger is reliable only for matches.
            elif (
                name
                and len(name[0]) < _MAX_UNKNOWN_TITLE_LENGTH
                and (span in quotations or not HAN_PATTERN.search(name[0]))
            ):
                titles.append(_make_unknown_title(name, match_by_start))
        return SpanSelector().select_non_overlapping(titles)

    def _resolve_match(self, words: TokenizedText, match: TitleMatch) -> TitleMention:
        """Select the items of `match` by a year, or by a hint such as `original`."""
        (start_index, end_index), variants, year = match.word_span, match.variants_by_row, match.year
        rows, years = [*variants], {row: self._titles[row].year for row in variants}
        if words[start_index - 2] == "the" and re.fullmatch(r"(?:19|20)\d\d", words[start_index - 1]):
            year = year or words[start_index - 1]  # `the 1958 Fly`
        if year is not None and any(years.values()):  # no row remains for `The Fly (2024)`
            rows = sorted((row for row in rows if years[row] == year), key=variants.__getitem__)
        items = [row for row in rows if variants[row] <= variants[rows[0]]]
        hints = {words[start_index - 1], words[end_index] if words[end_index] == "remake" else ""}
        # `The original Carrie` is the oldest well-known item, not an obscure earlier one with the same title.
        versions = [row for row in items if years[row] and self._popularity[row] >= self._popularity[items[0]] / 20]
        if versions and hints & (_OLDEST_HINTS | _NEWEST_HINTS):
            items = [(min if hints & _OLDEST_HINTS else max)(versions, key=years.__getitem__)]
        is_exact = not match.typos and next(iter(variants.values())) < PARTIAL
        return TitleMention(match.span[0], match.end, (*items,), is_exact, () if items and year else (*variants,))

    def _rank_variants(self, key: str) -> dict[int, int]:
        """Return the variant of each row that has a spelling with the phrase key `key`, the most likely row first."""
        variants = self._variants_by_key[key]

        def compute_log_prior(row: int) -> float:
            # An entry without a year is often a duplicate of one with a year, so the latter wins a tie.
            log_popularity = math.log(self._popularity[row] + 0.1) + 0.1 * bool(self._titles[row].year)
            return log_popularity - _RANK_PENALTIES[variants[row]]

        return {row: variants[row] for row in sorted(variants, key=compute_log_prior, reverse=True)}


def _find_tagged_spans(tagged: TaggedMessage) -> list[Span]:
    """Return the character span of each run of tokens whose most likely labels form a title."""
    labels, spans = [0], tagged.tokens.spans  # indices into `TOKEN_LABELS`
    for outside, start, inside in tagged.logits_by_head["title"].tolist():
        logits = outside, start - _START_PENALTY, inside + _CONTINUATION_BONUS * bool(labels[-1])
        labels.append(logits.index(max(logits)))
    runs = re.finditer(b"[\1\2]\2*", bytes(labels[1:]))
    return [(spans[run.start()][0], spans[run.end() - 1][1]) for run in runs]


def _make_unknown_title(name: re.Match[str], match_by_start: Mapping[int, TitleMatch]) -> TitleMention:
    """Return a mention without items for `name` and its year, with the rows of the longest match that it contains."""
    (start, end), year_match = name.span(), YEAR_IN_PARENTHESES.match(name.string, name.end())
    matches = [match for offset in range(start, end) if (match := match_by_start.get(offset)) and match.span[1] <= end]
    rows = max(matches, key=lambda match: match.span[1] - match.span[0]).variants_by_row if matches else ()
    return TitleMention(start, year_match.end() if year_match else end, (), same_title_items=(*rows,))
