"""Link the mentions in a text to items, entities and concepts."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import batched, pairwise
from operator import attrgetter
from typing import NamedTuple

from graphstore.mentions.stance import get_stance, tag_messages
from graphstore.mentions.tagger import Span, TaggedMessage
from graphstore.mentions.titles import TitleMatcher
from graphstore.text.english import generate_stems, pluralize
from graphstore.text.phrases import WORD_CACHE_SIZE, TokenizedText
from graphstore.text.title_parser import YEAR_IN_PARENTHESES, move_article_to_front, split_qualifier, split_title
from graphstore.text.tokens import (
    HAN_RANGE,
    STOPWORDS,
    find_token_spans,
    find_word_spans,
    is_content_word,
    lowercase_text,
    split_words,
    tokenize_text,
)
from graphstore.text.word_lists import load_word_lists

_ALPHANUMERIC = re.compile(r"[^\W_]")
# Word boundaries at which each Chinese character is a separate word: `alien` occurs in `看过alien了`, not in `aliens`.
_WORD_START = re.compile(rf"(?<![^\W{HAN_RANGE}])|(?=[{HAN_RANGE}])")
_WORD_END = re.compile(rf"(?![^\W{HAN_RANGE}])|(?<=[{HAN_RANGE}])")
_POSITION_KEY = attrgetter("position")
_MESSAGES_PER_BATCH = 128
_NEGATIVE_WORDS = frozenset(word for language in ("en", "zh") for word in load_word_lists(language)["negative_words"])

NameTokens = tuple[str, ...]


class Mention(NamedTuple):
    """A span of a text that refers to a node of the graph."""

    label: str  # Item, Entity or Concept
    id: str
    position: int  # character offset
    length: int  # 0 for an item that is annotated on a message but does not occur in its text
    polarity: int = 1  # -1 if the speaker rejects it

    @property
    def span(self) -> Span:
        """The start and the exclusive end."""
        return self.position, self.position + self.length


def has_negative_word(text: str) -> bool:
    """Return whether `text` has a word that rejections commonly have, such as `not` or `boring`."""
    return not _NEGATIVE_WORDS.isdisjoint(split_words(lowercase_text(text).replace("'", "")))


def _build_tagger_input(text: str, mentions: Sequence[Mention]) -> tuple[str, list[Span]]:
    """Return the text and the spans for the stance tagger, or an empty text to skip it.

    Most messages mention only concepts and have no negative word. Skipping them halves the tagger's cost.
    """
    # A concept is one word, and may be part of an entity's name, so the tagger does not get its span.
    spans = [mention.span for mention in mentions if mention.label != "Concept"]
    return text if spans or (mentions and has_negative_word(text)) else "", spans


def _set_polarity(mention: Mention, message: TaggedMessage) -> Mention:
    """Return `mention` with its polarity. An empty one has that of the character before it, as in `I hated it`."""
    start, end = mention.span
    stance = get_stance(message, (min(start, end - 1), end))
    return mention._replace(polarity=-1) if stance.is_rejection else mention


def _normalize_for_names(text: str) -> str:
    """Lowercase `text` and replace `'`, `$` and `&` by spaces, so that `Tom Hardy's` contains `Tom Hardy`."""
    return lowercase_text(text).replace("'", " ").replace("$", " ").replace("&", " ")


def _split_name_words(text: str) -> NameTokens:
    return tuple(split_words(_normalize_for_names(text)))


def _find_name_spans(text: str, name: NameTokens) -> Iterator[tuple[int, int]]:
    """Yield each span of `text` with the tokens of `name` and any separators: `spider-man` or `spiderman`."""
    start = -1
    while name and (start := text.find(name[0], start + 1)) >= 0:
        end = start
        for token in name:
            if not (match := _ALPHANUMERIC.search(text, end)) or not text.startswith(token, match.start()):
                break
            end = match.start() + len(token)
        else:
            if _WORD_START.match(text, start) and _WORD_END.match(text, end):
                yield start, end


def tokenize_entity_name(name: str) -> NameTokens:
    """Return the tokens of `name` as they occur in a message: `tom` and `hardy` for `Tom Hardy (actor)`."""
    return _split_name_words(split_qualifier(name)[0])


def is_distinctive_name(name: NameTokens) -> bool:
    """Return whether `name` is unlikely to occur by chance.

    It needs two or more words or Chinese characters, not all of which are stopwords or numbers, unlike `The Who`.
    """
    return len(name) > 1 and not all(token in STOPWORDS or token.isdigit() for token in name)


class MentionLinker:
    """A linker of text to the items, entities and concepts of one catalogue.

    `titles` and `entities` map ids to names, and `codes` maps SKUs to item ids. Entity names must be unique.
    """

    def __init__(
        self,
        titles: Mapping[str, str],
        entities: Mapping[str, str],
        concepts: Collection[str],
        codes: Mapping[str, str] | None = None,
    ) -> None:
        self._titles_by_id, self._item_ids_by_code = titles, codes or {}
        self._concepts = frozenset(concepts)
        self._get_keyword = lru_cache(WORD_CACHE_SIZE)(self._find_keyword)
        self._entity_ids_by_name = {tokenize_entity_name(name): entity_id for entity_id, name in entities.items()}
        for (first_token, *other_tokens), entity_id in list(self._entity_ids_by_name.items()):
            if not other_tokens:  # a one-word name is a genre, which also occurs in the plural: `comedies`
                self._entity_ids_by_name.setdefault((pluralize(first_token),), entity_id)
        lengths_by_prefix = defaultdict(set)
        for name in self._entity_ids_by_name:
            lengths_by_prefix[name[:2]].add(len(name))
        # The token counts of the entity names that share their first two tokens, in descending order.
        self._name_lengths_by_prefix = {
            prefix: sorted(lengths, reverse=True) for prefix, lengths in lengths_by_prefix.items()
        }

    def link_mentions(self, text: str, item_mentions: Sequence[Mention] | None = None) -> list[Mention]:
        """Return all mentions in `text`, in text order. If `item_mentions` is given, it replaces the title search."""
        return next(self.link_messages([(text, item_mentions)]))

    def link_messages(self, messages: Iterable[tuple[str, Sequence[Mention] | None]]) -> Iterator[list[Mention]]:
        """Yield `link_mentions(text, item_mentions)` for each of `messages`. This is faster than separate calls."""
        for inputs in batched(messages, _MESSAGES_PER_BATCH):
            found_items = self._find_item_mentions([text for text, items in inputs if items is None])
            batch = [
                (text, self._find_mentions(text, next(found_items) if items is None else items))
                for text, items in inputs
            ]
            tagged_messages = tag_messages(_build_tagger_input(text, mentions) for text, mentions in batch)
            for (_, mentions), message in zip(batch, tagged_messages, strict=True):
                yield [_set_polarity(mention, message) for mention in mentions] if message.tokens.keys else mentions

    def locate_item(self, text: str, item_id: str) -> Mention:
        """Find the title of `item_id` in `text`. If it does not occur, return an empty mention at the end of `text`."""
        name, year = split_title(self._titles_by_id[item_id])
        spans = []
        for spelling in dict.fromkeys([name, move_article_to_front(name)]):
            for start, end in _find_name_spans(lowercase_text(text), _split_name_words(spelling)):
                year_match = YEAR_IN_PARENTHESES.match(text, end)
                spans.append((start, year_match.end() if year_match and year_match[1] == year else end))
        # `It` may also occur as a pronoun, so prefer the longest span, then one with the title's capitalization.
        start, end = max(
            spans, key=lambda span: (span[1] - span[0], text.startswith(name, *span)), default=(len(text), len(text))
        )
        return Mention("Item", item_id, start, end - start)

    def extract_keywords(self, text: str) -> list[str]:
        """Return the concept of each token of `text` that has one, in text order and including repetitions."""
        return [keyword for word in tokenize_text(text) if (keyword := self._get_keyword(word))]

    def _find_mentions(self, text: str, item_mentions: Sequence[Mention]) -> list[Mention]:
        characters = list(text)
        for item in item_mentions:  # mask the titles, so that `Toy Story` does not mention the concept `story`
            characters[slice(*item.span)] = "\0" * item.length
        masked_text = "".join(characters)
        mentions = [*item_mentions, *self._find_entity_mentions(masked_text), *self._find_concept_mentions(masked_text)]
        return sorted(mentions, key=_POSITION_KEY)

    def _find_keyword(self, word: str) -> str | None:
        """Return `word` if it is a concept, otherwise its base form if that is one."""
        for form in generate_stems(word) if len(word) > 1 and is_content_word(word) else ():
            if form in self._concepts and is_content_word(form):
                return form
        return None

    def _find_concept_mentions(self, text: str) -> Iterator[Mention]:
        text = lowercase_text(text)
        for start, end in find_token_spans(text) if self._concepts else ():
            if keyword := self._get_keyword(text[start:end]):
                yield Mention("Concept", keyword, start, end - start)

    def _find_entity_mentions(self, text: str) -> Iterator[Mention]:
        """Yield non-overlapping entity mentions from left to right, taking the longest name at each token."""
        tokens = _split_name_words(text) if self._entity_ids_by_name else ()
        prefixes = self._name_lengths_by_prefix.keys()
        if prefixes.isdisjoint(zip(tokens)) and prefixes.isdisjoint(pairwise(tokens)):  # true for most messages
            return
        spans, previous_end_index = find_word_spans(_normalize_for_names(text)), 0
        for index, token in enumerate(tokens):
            lengths = (
                *self._name_lengths_by_prefix.get(tokens[index : index + 2], ()),
                *self._name_lengths_by_prefix.get((token,), ()),
            )
            for length in lengths if index >= previous_end_index else ():
                name = tokens[index : index + length]
                if len(name) == length and name in self._entity_ids_by_name:
                    start, end = spans[index][0], spans[index + length - 1][1]
                    # Include the `)` that closes a parenthesis opened inside the span, as in `Tom (Hardy)`.
                    end += text[start:end].count("(") > text[start:end].count(")") and text.startswith(")", end)
                    yield Mention("Entity", self._entity_ids_by_name[name], start, end - start)
                    previous_end_index = index + length
                    break

    @cached_property
    def _title_index(self) -> tuple[TitleMatcher, list[str]]:
        """The title matcher and the item id of each of its rows, built on first use."""
        titles = self._titles_by_id
        rows_by_id = {item_id: row for row, item_id in enumerate(titles)}
        rows_by_code = {code: rows_by_id[item_id] for code, item_id in self._item_ids_by_code.items()}
        return TitleMatcher(list(titles.values()), rows_by_code=rows_by_code), list(titles)

    def _find_item_mentions(self, texts: Sequence[str]) -> Iterator[list[Mention]]:
        """Yield each text's unambiguous titles. They become training data, so a title with remakes needs its year."""
        title_matcher, item_ids = self._title_index
        messages = [(TokenizedText(text), [name.span for name in self._find_entity_mentions(text)]) for text in texts]
        for titles in title_matcher.find_known_titles(messages):
            yield [
                Mention("Item", item_ids[title.items[0]], title.start, title.end - title.start)
                for title in titles
                if not title_matcher.get_alternative_items(title)
            ]
