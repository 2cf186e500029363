"""The text and the graph path of each kind of reason."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from graphstore.snapshot import IntArray
from graphstore.text.english import is_conversation_word
from graphstore.text.tokens import HAN_RANGE, tokenize_text
from models.explanation.baskets import Baskets
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.explanation.identifiers import is_identifier, is_opaque_entity_name
from models.explanation.sources import Cooccurrence
from models.explanation.templates import REQUESTED_SUFFIX, format_name_list
from models.explanation.types import GraphPath, Node
from models.interfaces.attribution import Attribution, PathKind, ScoreTerm
from models.parsing.types import Topic, TopicKind

MAX_NAMES_PER_PHRASE = 3
MAX_SHARED_WORD_INFORMATIVENESS = 0.3
_MAX_COOCCURRENCE_INFORMATIVENESS = 0.5
_MIN_FREQUENT_COUNT = 5  # the shared baskets from which two items occur together "often"
_KEYWORD_PATTERN = re.compile(rf"[^\W\d]\w{{2,}}|[{HAN_RANGE}]{{2}}")
_USER_WORD_TEMPLATE = "matches your word '{}'"
_ITEM_CACHE_SIZE = 2**12


class Reason(NamedTuple):
    """A phrase that explains a recommendation, and the graph path that supports it."""

    text: str
    path: GraphPath
    informativeness: float = 1.0  # the value to a user, from 0 to 1
    deduplication_key: object = None  # an item gets at most one reason per key
    text_without_counts: str = ""  # empty if `text` has no count

    def hide_counts(self) -> "Reason":
        """Return this reason with a `text` that states no count of users, dialogues or chosen items."""
        return self._replace(text=self.text_without_counts or self.text)


def rate_cooccurrence(shared_count: int | IntArray) -> Any:
    """Return the informativeness of sharing `shared_count` baskets with a source item."""
    return _MAX_COOCCURRENCE_INFORMATIVENESS * shared_count / (shared_count + 2)


class ReasonBuilder:
    """A builder of single reasons. Neither their text nor their paths name a node by its id."""

    def __init__(self, catalogue: Catalogue, facts: CatalogueFacts, baskets: Sequence[Baskets]) -> None:
        self._graph, self._catalogue, self._facts, self._baskets = catalogue.graph, catalogue, facts, baskets
        self._get_node = lru_cache(4 * _ITEM_CACHE_SIZE)(self._build_node)
        self._is_informative_word = lru_cache(4 * _ITEM_CACHE_SIZE)(self._check_word)
        self._get_entity_words = lru_cache(_ITEM_CACHE_SIZE)(self._list_entity_words)
        self._get_count_text = lru_cache(_ITEM_CACHE_SIZE)(self._format_counts)

    def explain_term(self, item: int, term: ScoreTerm, attribution: Attribution) -> Reason | None:
        """Return the reason for a `term` whose path needs no `SourceLinks`, or None if the graph has no such path."""
        aspect, sources = term.aspect, attribution.sources
        match term.path_kind:
            case PathKind.SHARED_WORD:
                source_words = self._graph.item_words[sources[0]].tolist()
                source_text = _escape_braces(self._format_source(sources[0], attribution))
                template = f"shares the keyword '{{}}' with {source_text}"
                return self._explain_keyword(item, aspect, source_words, template, sources)
            case PathKind.KEYWORD:
                return self._explain_keyword(item, aspect, sources, _USER_WORD_TEMPLATE)
            case PathKind.ENTITY:
                return self._explain_entity(item, aspect, sources, ", which you named")
            case PathKind.REPEAT:
                text = "you named it in an earlier dialogue" if attribution.is_from_history else "you chose it before"
                return Reason(text, self._build_path(aspect, [item]))
            case PathKind.RESEMBLANCE:
                text = f"similar in content to {self._format_source(sources[0], attribution)}"
                return Reason(text, self._build_path(aspect, [item, sources[0]], "resembles"))
        return None

    def _build_node(self, index: int) -> Node:
        node = self._catalogue.get_node(index)
        return node if self._catalogue.has_display_name(index) else Node("untitled item", node.label, node.item_id)

    def _build_path(self, aspect: str, nodes: Sequence[int], edge: str = "") -> GraphPath:
        return GraphPath(aspect, [*map(self._get_node, nodes)], [edge] * (len(nodes) - 1))

    def _format_source(self, source: int, attribution: Attribution) -> str:
        if not self._catalogue.has_display_name(source):
            return attribution.untitled_source_name
        return self._graph.titles[source] + " from your history" * attribution.is_from_history

    def explain_shared_fact(
        self, item: int, term: ScoreTerm, attribution: Attribution, informativeness: float, fact: Sequence[int]
    ) -> Reason:
        """Return the reason for a `fact` of `item`, which has the last five fields of a row of `SharedFacts`."""
        facts, (relation, node, source, source_count, is_direct) = self._facts, fact
        edge = facts.edge_labels[relation]
        aspect, source_text = edge if term.predicate else term.aspect, self._format_source(source, attribution)
        if is_direct:
            path = self._build_path(aspect, [item, source], edge)
            return Reason(facts.format_fact(relation, source_text), path, informativeness, node)
        text = f"{facts.format_fact(relation, self._catalogue.get_node(node).name)}, like {source_text}"
        path = self._build_path(aspect, [item, node, source], edge)
        if attribution.is_from_history or source_count == 1 or source_text == attribution.untitled_source_name:
            return Reason(text, path, informativeness, node)
        text_with_count = f"{text} and {source_count - 1} more of yours"
        return Reason(text_with_count, path, informativeness, node, f"{text} and more of yours")

    def explain_cooccurrence(
        self, item: int, aspect: str, attribution: Attribution, cooccurrence: Cooccurrence
    ) -> Reason:
        """Return the reason for the baskets that `item` shares with a source item."""
        source, shared_count, unit_name = cooccurrence
        source_text, count_text = self._format_source(source, attribution), f"{shared_count:,} {unit_name}s"
        adverb = "often" if shared_count >= _MIN_FREQUENT_COUNT else "also"
        if unit_name == "dialogue":
            text, edge = f"named together with {source_text} in {count_text}", "named together with"
        else:
            text, edge = f"chosen by {count_text} who also chose {source_text}", "chosen with"
        return Reason(
            text,
            self._build_path(aspect, [item, source], edge),
            rate_cooccurrence(shared_count),
            PathKind.COOCCURRENCE,
            f"{adverb} {edge} {source_text}",
        )

    @cached_property
    def _concepts(self) -> frozenset[str]:
        return frozenset(self._graph.concepts)

    def _check_word(self, word: int) -> bool:
        """Return whether `word` is neither a conversation word nor an id."""
        return not (is_conversation_word(text := self._graph.vocabulary[word]) or is_identifier(text))

    def _list_words(self, item: int, candidate_words: Iterable[int]) -> list[int]:
        """Return the words of `item` in `candidate_words`, rarest first, without conversation words and ids."""
        graph = self._graph
        id_words = () if self._catalogue.has_display_name(item) else tokenize_text(graph.titles[item])
        shared_words = filter({*candidate_words}.__contains__, graph.item_words[item].tolist())
        words = (
            word for word in shared_words if self._is_informative_word(word) and graph.vocabulary[word] not in id_words
        )
        return sorted(words, key=self._facts.word_item_counts.__getitem__)

    def _build_word_path(self, aspect: str, item: int, word: str, source_items: Sequence[int] = ()) -> GraphPath:
        nodes = [self._get_node(item), Node(word, "Concept", None), *map(self._get_node, source_items)]
        return GraphPath(aspect, nodes, ["mentions"] * (len(nodes) - 1))

    def _explain_keyword(
        self, item: int, aspect: str, candidate_words: Iterable[int], template: str, source_items: Sequence[int] = ()
    ) -> Reason | None:
        """Return a reason for the rarest keyword of `item` in `candidate_words`. Its path ends at `source_items`.

        A keyword is a concept, or any long enough word if `source_items` share it. A word in the name of one of the
        item's entities, such as a genre, is skipped, because that fact covers it.
        """
        facts, vocabulary = self._facts, self._graph.vocabulary
        words = [
            word
            for word in self._list_words(item, candidate_words)
            if vocabulary[word] in self._concepts or (source_items and _KEYWORD_PATTERN.fullmatch(vocabulary[word]))
        ]
        for word in words:
            if (text := vocabulary[word]) not in self._get_entity_words(item):
                informativeness = facts.compute_rarity(facts.word_item_counts[word])
                informativeness *= MAX_SHARED_WORD_INFORMATIVENESS if source_items else 1
                path = self._build_word_path(aspect, item, text, source_items)
                return Reason(template.format(text), path, informativeness, text.rstrip("s"))
        return None

    def _list_entity_words(self, item: int) -> frozenset[str]:
        names = (self._catalogue.get_node(node).name for _, node in self._facts.get_item_facts(item))
        return frozenset(tokenize_text(" ".join(names)))

    def explain_description(self, item: int, description_words: set[int]) -> Reason:
        """Return the reason that `item` matches a description: the rarest words that they share, or their meaning."""
        indices = self._list_words(item, description_words)[:MAX_NAMES_PER_PHRASE]
        if not (words := [self._graph.vocabulary[index] for index in indices]):
            return Reason("close in meaning to what you asked for", self._build_path("description", [item]), 1, "")
        text = f"matches your word{'s' * (len(words) > 1)} {format_name_list([f"'{word}'" for word in words])}"
        path = self._build_word_path("description", item, words[0])
        return Reason(text, path, deduplication_key=words[0].rstrip("s"))

    def _explain_entity(
        self, item: int, aspect: str, nodes: Collection[int], suffix: str, role: str = ""
    ) -> Reason | None:
        """Return a reason for the best fact that links `item` to one of `nodes`, preferring the predicate `role`."""
        facts = self._facts
        matching_facts = [
            (relation, node)
            for relation, node in facts.get_item_facts(item)
            if node in nodes and node != self._graph.item_entity[item] and self._catalogue.has_display_name(node)
        ]
        if not matching_facts:
            return None
        relation, node = max(
            matching_facts,
            key=lambda fact: (
                facts.predicates[fact[0]] == role,
                facts.informativeness[fact[0]],
                facts.node_item_counts[fact[1]],
                fact,
            ),
        )
        text = f"{facts.format_fact(relation, facts.get_entity_name(node))}{suffix}"
        return Reason(text, self._build_path(aspect, [item, node], facts.edge_labels[relation]), deduplication_key=node)

    def explain_topic(self, item: int, topic: Topic) -> Reason:
        """Return the reason that `item` matches the requested `topic`."""
        if topic.kind == TopicKind.POPULARITY:
            return self.explain_popularity(item, "request")
        words = set(self._facts.find_word_forms(topic.name)) if topic.kind == TopicKind.WORD else set()
        if topic.nodes and is_opaque_entity_name(topic.name):
            text = "matches your request"
        else:
            text = _USER_WORD_TEMPLATE.format(topic.name) if words else topic.name + REQUESTED_SUFFIX
        return (
            self._explain_entity(item, "request", topic.nodes, REQUESTED_SUFFIX, topic.role)
            or self._explain_keyword(item, "request", words, _USER_WORD_TEMPLATE)
            or Reason(text, self._build_path("request", [item]), deduplication_key=topic.name.rstrip("s"))
        )

    @cached_property
    def _basket_counts(self) -> list[IntArray]:
        """For each kind of basket, `[item_count]`: the number of baskets that contain each item."""
        return [kind.count_by_item(self._graph.items) for kind in self._baskets]

    def _format_counts(self, item: int) -> str:
        """Return a phrase for those basket counts of `item` that several users make up."""
        return " and ".join(
            f"{'named in' if kind.unit_name == 'dialogue' else 'chosen by'} {counts[item]:,} {kind.unit_name}s"
            for kind, counts in zip(self._baskets, self._basket_counts, strict=True)
            if kind.has_several_user_indices(int(counts[item]), item)
        )

    def explain_popularity(self, item: int, aspect: str) -> Reason:
        """Return a reason that says whether `item` is popular, with its counts."""
        count_text = self._get_count_text(item)
        nodes = [self._get_node(item), Node(f"level {self._graph.popularity_level[item]}", "Popularity", None)]
        if self._catalogue.is_popular[item]:
            label = summary = "popular"
        else:
            label, summary = "from the long tail", "less known" if count_text else "new or yet to be discovered"
        text = f"{label}: {count_text}" if count_text else summary
        return Reason(text, GraphPath(aspect, nodes, ["popularity"]), 0.3, PathKind.POPULARITY, summary)


def _escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
