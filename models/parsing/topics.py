"""Find the phrases of a message that may be topics: the graph's genres and names, and descriptors."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import combinations

from graphstore.text.english import CATEGORY_NOUNS, is_common_word, is_conversation_word, pluralize
from graphstore.text.names import format_entity_name, split_normalized_words
from graphstore.text.phrases import PhraseMatcher, SpanSelector, TokenizedText, make_phrase_key
from graphstore.text.tokens import lowercase_text
from graphstore.text.word_lists import load_word_lists
from graphstore.text.word_vectors import UNKNOWN_RANK, get_word_rank
from models.parsing.descriptors import CHILD_AUDIENCE, find_periods, generate_descriptors
from models.parsing.types import LinkedEntities, Topic, TopicKind, TopicMention

_GENERIC_GENRE_WORDS, _COMPANY_SUFFIXES, _SURNAME_PARTICLES = (
    frozenset(load_word_lists("en")[name]) for name in ("generic_genre_words", "company_suffixes", "surname_particles")
)
_ROMCOM = re.compile(r"\b(rom)[ -]?(coms?)\b")  # the groups are adjacent mentions of romance and comedy

Phrase = tuple[str, ...]  # normalized words


class TopicMatcher:
    """A matcher of the topics of one catalogue.

    `item_counts_by_word` has the number of items whose text contains each word. `popularity_by_title` has the
    popularity of each title, by its phrase key.
    """

    def __init__(
        self, entities: LinkedEntities, item_counts_by_word: Mapping[str, int], popularity_by_title: Mapping[str, int]
    ) -> None:
        nodes_by_phrase = _build_genre_index(entities.genres)
        # A rarer genre represents no mood: `heavy` does not mean the few films that are linked to a metal album.
        min_genre_count = max((entities.item_counts[node] for node in entities.genres), default=0) / 100

        def count_items(nodes: Collection[int]) -> int:
            return sum(entities.item_counts[node] for node in nodes)

        def resolve_genre_nodes(genre_groups: str) -> frozenset[int]:
            """Return the nodes of the first group that has at least a quarter of the largest group's items."""
            node_groups = [
                frozenset(node for name in group.split(",") for node in nodes_by_phrase.get(_split_phrase(name), ()))
                for group in genre_groups.split(";")
            ]
            min_count = max(max(map(count_items, node_groups)) / 4, min_genre_count)
            return next((nodes for nodes in node_groups if count_items(nodes) >= min_count), frozenset())

        # A well-known genre without nodes is a topic that no item matches, unless the catalogue has no genres at all.
        genre_names = [*(load_word_lists("en")["genres"] if entities.genres else ()), *entities.genres.values()]
        topics = _build_name_topics(entities, item_counts_by_word) | _build_genre_topics(genre_names, nodes_by_phrase)
        # A title with a popularity near the topic's item count replaces it: `Dune` is a novel, but `horror` a genre.
        topics = {
            phrase: topic
            for phrase, topic in topics.items()
            if popularity_by_title.get(make_phrase_key(phrase), -3) + 2 < count_items(topic.nodes)
        }
        for text, topic in generate_descriptors(resolve_genre_nodes):
            if len(topic.nodes) > len(topics.setdefault(_split_phrase(text), topic).nodes):
                topics[_split_phrase(text)] = topic
        self._topics_by_key = {make_phrase_key(phrase): topic for phrase, topic in topics.items()}
        # A real word is no typo, so `dream` is not corrected.
        self._phrase_matcher = PhraseMatcher(topics, lambda word: get_word_rank(word) >= UNKNOWN_RANK)
        self._romcom = [Topic(TopicKind.GENRE, name, resolve_genre_nodes(name)) for name in ("romance", "comedy")]

    def find_topics(self, words: TokenizedText) -> list[TopicMention]:
        """Return the genres, names and descriptors in `words`, in text order. Of two that overlap, keep the longer."""
        text, mentions = lowercase_text(words.text), []
        for start_index, (start, _) in enumerate(words.spans):
            for end_index, key, typos in self._phrase_matcher.find_phrases_at(words, start_index):
                topic, end = self._topics_by_key[key], words.spans[end_index - 1][1]
                # Accept a typo only in a long phrase, such as `tom cruse`.
                is_false_typo = typos and len(key) < (8 if topic.kind == TopicKind.NAME else 5)
                crosses_punctuation = re.search("[,;!?]", words.text[start:end]) and "," not in topic.name
                # Of the moods, only comparatives and the audience are hard constraints.
                is_soft_mood = topic.kind == TopicKind.MOOD and not topic.name.endswith(("er", CHILD_AUDIENCE))
                is_soft = is_soft_mood or topic.kind in (TopicKind.GENRE, TopicKind.NAME)
                if not (is_false_typo or crosses_punctuation):
                    mentions.append(TopicMention(start, end, topic, is_hard_constraint=not is_soft))
        mentions += find_periods(text)
        for match in _ROMCOM.finditer(text):
            mentions += [TopicMention(*match.span(group), topic, True) for group, topic in enumerate(self._romcom, 1)]
        return SpanSelector().select_non_overlapping(sorted(mentions, key=lambda mention: mention.start - mention.end))


def _split_phrase(name: str) -> Phrase:
    return (*split_normalized_words(format_entity_name(name)),)


def _is_distinctive(word: str) -> bool:
    return len(word) > 3 and not (is_common_word(word) or word in _GENERIC_GENRE_WORDS or word in _COMPANY_SUFFIXES)


def _build_genre_index(genres: Mapping[int, str]) -> dict[Phrase, set[int]]:
    """Map each phrase to the genres whose names contain it: `metal` to `Heavy metal music` and `Death metal`."""
    nodes_by_phrase = defaultdict(set)
    for node, words in zip(genres, map(_split_phrase, genres.values()), strict=True):
        for start, end in combinations(range(len(words) + 1), 2):
            if end - start == len(words) or not _GENERIC_GENRE_WORDS.issuperset(words[start:end]):
                nodes_by_phrase[words[start:end]].add(node)
    return nodes_by_phrase


def _build_genre_topics(genre_names: list[str], nodes_by_phrase: dict[Phrase, set[int]]) -> dict[Phrase, Topic]:
    """Return the topic of each phrase that names a genre, in the singular and the plural."""
    names_by_phrase = {}
    for name in map(format_entity_name, genre_names):
        words = _split_phrase(name)
        # `jazz` for `Jazz music`, but `Science fiction` and `Non-fiction` keep their last word.
        if len(words) > 1 and words[-1] in _GENERIC_GENRE_WORDS and words[-2] not in ("science", "non"):
            words, name = words[:-1], name.rpartition(" ")[0] or name
        names_by_phrase[words] = name.lower()
        if len(words) > 1 and _is_distinctive(words[-1]):  # `punk` for `Skate punk`
            names_by_phrase.setdefault(words[-1:], words[-1])
    topics = {}
    for words, name in names_by_phrase.items():
        # Skip a genre whose words occur in any request, such as `Feature` or `Novel`.
        if words == ("music",) or not all(word in CATEGORY_NOUNS or is_conversation_word(word) for word in words):
            plural = (*words[:-1], pluralize(words[-1]))
            topics[words] = Topic(TopicKind.GENRE, name, frozenset(nodes_by_phrase[words] | nodes_by_phrase[plural]))
            topics.setdefault(plural, topics[words])
    return topics


def _build_name_topics(entities: LinkedEntities, item_counts_by_word: Mapping[str, int]) -> dict[Phrase, Topic]:
    """Return the topic of each name, and of each part that identifies one: `de niro`, `denzel`, `disney`."""
    _, names, counts = entities
    words_by_node = {node: _split_phrase(names[node]) for node in sorted(names, key=lambda node: -counts[node])}
    nodes_by_phrase, nodes_by_word = defaultdict(list), defaultdict(list)  # the node with the most items first
    for node, words in words_by_node.items():
        if not all(is_conversation_word(word) or word.isdigit() for word in words):  # skips `The Who` and `1999`
            nodes_by_phrase[words].append(node)
            if len(words) > 2 and words[-2] in _SURNAME_PARTICLES:
                nodes_by_phrase[words[-2:]].append(node)
            for word in words if len(words) < 4 or words[-1] in _COMPANY_SUFFIXES else ():  # a person or a company
                nodes_by_word[word].append(node)
    topics = {
        words: Topic(TopicKind.NAME, format_entity_name(names[nodes[0]]), frozenset(nodes))
        for words, nodes in nodes_by_phrase.items()
    }
    for word, (node, *other_nodes) in nodes_by_word.items():
        last_word, is_company = words_by_node[node][-1], words_by_node[node][-1] in _COMPANY_SUFFIXES
        # A first name needs 10 items, and more than all other entities with that word have together.
        is_dominant = counts[node] >= 10 and counts[node] > sum(counts[other] for other in other_nodes)
        # Any other word needs two items, and must not be mostly an ordinary word of the items' text.
        is_frequent = counts[node] >= max(2, item_counts_by_word.get(word, 0) / 2)
        if (is_company or word == last_word or is_dominant) and is_frequent and _is_distinctive(word):
            # `disney` includes every company with that word in its name, and an entity named only `Disney`.
            related_nodes = [other for other in other_nodes if words_by_node[other][-1] in _COMPANY_SUFFIXES]
            related_nodes += nodes_by_phrase.get((word,), [])
            name = word.title() if is_company else format_entity_name(names[node])
            topics[word,] = Topic(TopicKind.NAME, name, frozenset([node, *related_nodes]))
    return topics
