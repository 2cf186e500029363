"""Parse messages with a tagger whose heads and labels `tools/language/train_requests.py` defines."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from graphstore.mentions.stance import Stance, get_stance, tag_messages
from graphstore.mentions.tagger import Span, TaggedMessage, Tokens, load_tagger, split_tokens
from graphstore.mentions.titles import TitleMatcher, TitleMention
from graphstore.text.english import CATEGORY_NOUNS, FUNCTION_WORDS, is_conversation_word
from graphstore.text.phrases import SpanSelector, TokenizedText
from graphstore.text.tokens import find_token_spans, lowercase_text, split_words
from graphstore.text.word_lists import load_word_lists
from models.parsing.topics import TopicMatcher
from models.parsing.types import Connector, DialogueAct, ItemReference, ParsedMessage, Topic, TopicKind, TopicMention

_MESSAGE_FLAGS = "is_replacement", "is_refinement", "is_correction", "repeats_stance"
_VERSION_TAGS = "year", "original", "remake", "other"
_MIN_TOKEN_PROBABILITY, _MIN_PEAK_PROBABILITY = 0.1, 0.7
_MAX_SUBJECT_TOKENS = 2
_NUMBER = re.compile(r"(\d{1,3})(st|nd|rd|th)?")
_CARDINALS, _ORDINALS, _LAST_WORDS, _RESTART_WORDS = (
    {word: number for words in lists for number, synonyms in enumerate(words, 1) for word in synonyms.split("/")}
    for name in ("cardinals", "ordinals", "last", "restart")
    for lists in [(load_word_lists("en")[name], load_word_lists("zh")[name])]
)
_POSITION_WORDS = {*_CARDINALS, *_ORDINALS, *_LAST_WORDS, *map(str, range(21)), "the", "and", "number"}
_NON_CONTENT_WORDS = FUNCTION_WORDS | CATEGORY_NOUNS


class _Candidates(NamedTuple):
    """The disjoint phrases of a message that match the catalogue."""

    words: TokenizedText
    titles: list[TitleMention]
    topics: list[TopicMention]


class _Mentions(NamedTuple):
    """The mentions of a message, before their stances are known."""

    titles: list[TitleMention]
    topics: list[TopicMention]
    references: list[ItemReference]
    spans: list[Span]  # of all three, in text order
    version_hint: str


class MessageParser:
    """A parser of the messages about one catalogue."""

    def __init__(self, title_matcher: TitleMatcher, topic_matcher: TopicMatcher) -> None:
        self.title_matcher, self._topic_matcher, self._tagger = title_matcher, topic_matcher, load_tagger("requests")

    def parse_message(self, text: str, previous_items: Collection[int] = ()) -> ParsedMessage:
        """Parse `text` into disjoint mentions. An ambiguous title resolves to one of `previous_items`."""
        return self.parse_messages([text])[0].prefer_items(previous_items)

    def parse_messages(self, texts: Sequence[str]) -> list[ParsedMessage]:
        """Return `parse_message(text)` for each of one or more `texts`, running each tagger once."""
        all_words = [TokenizedText(text) for text in texts]
        all_topics = [self._topic_matcher.find_topics(words) for words in all_words]
        all_titles = self.title_matcher.find_all_titles(
            [(words, [topic[:2] for topic in topics]) for words, topics in zip(all_words, all_topics, strict=True)]
        )
        candidates = list(map(_select_candidates, all_words, all_titles, all_topics))
        batch = [
            encode_message(words.text, [title[:2] for title in titles], topics) for words, titles, topics in candidates
        ]
        tagged_messages = self._tagger.tag_messages(batch)
        all_mentions = list(map(_select_mentions, candidates, tagged_messages))
        stance_messages = tag_messages(zip(texts, (mentions.spans for mentions in all_mentions), strict=True))
        descriptions = _decode_descriptions(texts, all_mentions, tagged_messages)
        return list(map(_build_message, all_words, all_mentions, tagged_messages, stance_messages, descriptions))


def _select_candidates(words: TokenizedText, titles: list[TitleMention], topics: list[TopicMention]) -> _Candidates:
    select = SpanSelector().select_non_overlapping
    titles = select(title for title in titles if not _is_position(title, words.text[title.start : title.end]))
    return _Candidates(words, titles, select(topics))


def _select_mentions(candidates: _Candidates, tagged: TaggedMessage) -> _Mentions:
    """Drop the matches that are ordinary words, such as the genre in `a family is haunted`, and add tagged phrases."""
    text, select = candidates.words.text, SpanSelector().select_non_overlapping
    phrases = [(span, lowercase_text(text[slice(*span)]), tag) for span, tag in tagged.find_labelled_spans("tag")]
    titles = select(title for title in candidates.titles if _is_true(tagged, "is_meant", title[:2]))
    topics = [topic for topic in candidates.topics if _is_true(tagged, "is_meant", topic[:2])]
    topics = select([*topics, *(topic for phrase in phrases for topic in _decode_topics(tagged, *phrase))])
    references = select(
        ItemReference(*span, _decode_positions(phrase, tag), is_ordinal=tag == "ordinal")
        for span, phrase, tag in phrases
        if not text.startswith(" more", span[1]) or not phrase.isdigit()  # `3 more` is a count
        # In a message with titles, a single pronoun refers to one of those.
        if tag == "ordinal" or (tag in ("pronoun", "plural") and (" " in phrase or not titles))
    )
    hints = (phrase if tag == "year" else tag for _, phrase, tag in phrases if tag in _VERSION_TAGS)
    spans = [(mention[0], mention[1]) for mentions in (titles, topics, references) for mention in mentions]
    return _Mentions(titles, topics, references, sorted(spans), next(hints, ""))


def _build_message(
    words: TokenizedText, mentions: _Mentions, tagged: TaggedMessage, stance_message: TaggedMessage, description: str
) -> ParsedMessage:
    titles, topics, references, spans, version_hint = mentions
    stances = {span: get_stance(stance_message, span) for span in spans}
    excluded_spans = {span for span, stance in stances.items() if stance.is_rejection or stance == Stance.ALLOWED}
    topics = [topic for topic in topics if topic.topic.kind != TopicKind.WORD or topic[:2] in excluded_spans]
    act = DialogueAct[tagged.classify_span("act")]
    if act == DialogueAct.RESTART and _RESTART_WORDS.keys().isdisjoint(words.normalized_words):
        act = DialogueAct.OTHER  # a false restart would lose the entire conversation
    return ParsedMessage(
        [(title, stances[title[:2]]) for title in titles],
        [(_annotate_topic(tagged, topic), stances[topic[:2]]) for topic in topics],
        [(reference, stances[reference[:2]]) for reference in references],
        act,
        description,
        version_hint=version_hint,
        series_titles=[title for title in titles if _is_true(tagged, "is_series", title[:2])],
        **{flag: _is_true(tagged, flag) for flag in _MESSAGE_FLAGS},
    )


def encode_message(text: str, title_spans: Sequence[Span], topics: Sequence[TopicMention]) -> Tokens:
    """Return the tagger's input. The features mark the genres, names and other `topics`, and their first tokens."""
    tokens = split_tokens(text, dict.fromkeys(title_spans, "<title>"))
    features = np.zeros((len(tokens.keys), 4), np.float32)
    for start, end, topic, *_ in topics:
        start_index, end_index = tokens.find_index_range((start, end))
        features[start_index:end_index, {TopicKind.GENRE: 0, TopicKind.NAME: 1}.get(topic.kind, 2)] = 1
        features[start_index, 3] = 1
    return tokens._replace(features=features)


def _is_position(title: TitleMention, phrase: str) -> bool:
    """Return whether the `phrase` of `title` is a reference, as `the sixth` and `2` are, but not the film `Seven`."""
    is_full_title = title.items and title.is_exact and not phrase.isdigit()
    return not is_full_title and _POSITION_WORDS.issuperset(split_words(phrase.lower()))


def _is_true(tagged: TaggedMessage, head: str, span: Span | None = None) -> bool:
    return tagged.classify_span(head, span) == "true"


def _decode_topics(tagged: TaggedMessage, span: Span, phrase: str, tag: str) -> Iterator[TopicMention]:
    """Yield the topic of a `phrase` such as `same director`, or a topic for each of its excluded words."""
    if tag == "same" and (role := tagged.classify_span("role", span)) != "none":
        name = f"the same {'cast' if role == 'starring' else role}"
        yield TopicMention(*span, Topic(TopicKind.SAME_ROLE, name, role=role), is_hard_constraint=True)
    for start, end in find_token_spans(phrase) if tag == "excluded" else ():
        if not is_conversation_word(word := phrase[start:end]):
            yield TopicMention(span[0] + start, span[0] + end, Topic(TopicKind.WORD, word))


def _decode_descriptions(
    texts: Sequence[str], all_mentions: Sequence[_Mentions], tagged_messages: Sequence[TaggedMessage]
) -> list[str]:
    """Return each message's runs of description tokens as one text, without the rejected ones."""
    runs = [
        (index, run)
        for index, entry in enumerate(zip(tagged_messages, texts, all_mentions, strict=True))
        for run in _find_description_runs(*entry)
    ]
    # Only a short subject, as in `tired of superhero stuff`, has a reliable stance.
    subjects = [(texts[index], run[:1]) for index, run in runs if len(run) <= _MAX_SUBJECT_TOKENS]
    stance_messages, phrases = iter(tag_messages(subjects) if subjects else ()), [list[str]() for _ in texts]
    for index, run in runs:
        if not (len(run) <= _MAX_SUBJECT_TOKENS and get_stance(next(stance_messages), run[0]).is_rejection):
            phrases[index].append(texts[index][run[0][0] : run[-1][1]])
    return list(map(" ".join, phrases))


def _find_description_runs(tagged: TaggedMessage, text: str, mentions: _Mentions) -> Iterator[list[Span]]:
    """Yield each run of probable description tokens outside titles and names that has a very probable content word."""
    names = [name[:2] for name in mentions.topics if name.topic.kind == TopicKind.NAME]
    name_offsets = {offset for span in [*(title[:2] for title in mentions.titles), *names] for offset in range(*span)}
    pairs = zip(tagged.tokens.spans, tagged.compute_token_probabilities("tag", "description"), strict=True)
    probabilities = {span: probability for span, probability in pairs if span[0] not in name_offsets}
    for _, (*run,) in groupby(tagged.tokens.spans, lambda span: probabilities.get(span, 0) > _MIN_TOKEN_PROBABILITY):
        peaks = [text[slice(*span)] for span in run if probabilities.get(span, 0) > _MIN_PEAK_PROBABILITY]
        if peaks and not _NON_CONTENT_WORDS.issuperset(split_words(" ".join(peaks).lower())):
            yield run


def _annotate_topic(tagged: TaggedMessage, mention: TopicMention) -> TopicMention:
    """Return `mention` with its exclusivity, its connector and, for a name, its role."""
    if mention.topic.kind == TopicKind.NAME and (role := tagged.classify_span("role", mention[:2])) != "none":
        mention = mention._replace(topic=mention.topic._replace(role=role))
    connector = Connector[tagged.classify_span("connector", mention[:2])]
    return mention._replace(is_exclusive=_is_true(tagged, "is_exclusive", mention[:2]), connector=connector)


def _decode_positions(phrase: str, tag: str) -> tuple[int, ...]:
    """Return the `ItemReference.positions` of `phrase`, whose `tag` is `ordinal`, `pronoun` or `plural`."""
    words, numbers = split_words(phrase), _NUMBER.findall(phrase)
    ordinal = sum(_ORDINALS.get(word, 0) for word in words) or sum(int(digits) for digits, suffix in numbers if suffix)
    cardinal = sum(_CARDINALS.get(word, 0) for word in words)
    cardinal = next((int(digits) for digits, suffix in numbers if not suffix), cardinal)
    is_reversed = not _LAST_WORDS.keys().isdisjoint(words)
    if tag != "ordinal":  # `it`, `those` or `all three`
        return (0,) if tag == "pronoun" else tuple(range(cardinal if cardinal > 1 else 0))
    if not (ordinal or is_reversed):  # `number 5`
        return (cardinal - 1,) if cardinal else (0,)
    positions = range(max(ordinal - 1, 0), max(ordinal - 1, 0) + max(cardinal, 1))
    return tuple(-1 - position if is_reversed else position for position in positions)
