"""Indexes over the facts and words of a catalogue's items, for matching topics and phrasing reasons."""

import math
import re
from collections import defaultdict
from functools import cached_property, lru_cache

import numpy as np

from graphstore.snapshot import BoolArray, FloatArray, Graph, IntArray, Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from graphstore.text.english import generate_stems
from graphstore.text.names import format_entity_name, is_genre_predicate, split_normalized_words
from graphstore.text.phrases import make_phrase_key
from graphstore.text.title_parser import parse_title
from models.explanation.catalogue import compute_popular_mask
from models.explanation.identifiers import is_opaque_entity_name
from models.explanation.templates import KEY_FACT_THRESHOLD, format_predicate, get_phrase_template, normalize_predicate
from models.features.item_facts import extract_item_years, group_facts_by_item
from models.matrices import Matrix, compute_tf_idf
from models.parsing.topics import TopicMatcher
from models.parsing.types import LinkedEntities, Topic, TopicKind

_ITEM_FACTS_CACHE_SIZE = 2**12
_PLURAL_INDEX_CACHE_SIZE = 2**8  # initials
_SEQUEL_PATTERN = re.compile(r"\S (?:[2-9]|II+|IV|VI*|IX)(?:$|[: -])|\b(?:Part|Chapter|Episode) (?:Two|Three|Deux)\b")
_MAX_WORD_ITEM_FRACTION = 0.2  # a word that more of the items contain is too common to be a topic


class CatalogueFacts:
    """An index of each item's facts and words. A fact is a relation and the entity node that it leads to."""

    def __init__(self, graph: Graph, popularity: IntArray) -> None:
        """`popularity`, `[item_count]`, is counted on the splits that the model was fitted on."""
        self.popularity = popularity
        self.graph, predicate_count = graph, len(graph.facts.predicates)
        predicates = [normalize_predicate(predicate) for predicate in graph.facts.predicates]
        templates = [get_phrase_template(predicate) for predicate in predicates]
        # These five are indexed by relation: all forward relations, then all reverse relations.
        self.predicates = predicates * 2
        self.edge_labels = [*map(format_predicate, predicates)]
        self.edge_labels += [template.reverse.removesuffix(" {}") for template in templates]
        self._phrases = [template.forward for template in templates] + [template.reverse for template in templates]
        self.informativeness = np.array(
            [template.informativeness for template in templates]
            + [template.reverse_informativeness for template in templates]
        )
        self.is_genre_relation = np.array([*map(is_genre_predicate, predicates), *[False] * predicate_count], bool)

        self._edges_by_item = group_facts_by_item(graph)
        # A fact index addresses these three arrays, which are aligned with `_edges_by_item.values`.
        self._fact_items = self._edges_by_item.row_indices
        self._fact_relations = graph.facts.relation[self._edges_by_item.values]
        self._fact_nodes = graph.facts.tail[self._edges_by_item.values]
        self.get_item_facts = lru_cache(_ITEM_FACTS_CACHE_SIZE)(self._get_item_facts)
        self._get_plural_index = lru_cache(_PLURAL_INDEX_CACHE_SIZE)(self._index_plurals)

    @cached_property
    def _facts_by_node(self) -> Ragged:
        return Ragged.from_pairs(self._fact_nodes, np.arange(len(self._fact_nodes)), self.graph.nodes)

    @cached_property
    def _nodes_by_item(self) -> Matrix:
        """The number of facts that link each item to each node, `[item_count, node_count]`."""
        matrix = Ragged(self._edges_by_item.offsets, self._fact_nodes).matrix(self.graph.nodes)
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def node_item_counts(self) -> IntArray:
        """Return `[node_count]`: the number of items that have a fact about each node."""
        return np.bincount(self._nodes_by_item.indices, minlength=self.graph.nodes)

    @cached_property
    def word_item_counts(self) -> IntArray:
        """Return `[word_count]`: the number of items that have each word."""
        return np.bincount(self.graph.item_words.values, minlength=len(self.graph.vocabulary))

    def _get_item_facts(self, item: int) -> frozenset[tuple[int, int]]:
        """Return the facts of `item` as `(relation, node)` pairs."""
        fact_slice = slice(*self._edges_by_item.offsets[item : item + 2])
        return frozenset(
            zip(self._fact_relations[fact_slice].tolist(), self._fact_nodes[fact_slice].tolist(), strict=True)
        )

    def select_facts(self, items: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """Return the index into `items`, the relation and the node of each fact of `items`."""
        starts = self._edges_by_item.offsets[items]
        lengths = self._edges_by_item.offsets[items + 1] - starts
        indices = concatenate_ranges(starts, lengths)
        return np.arange(len(items)).repeat(lengths), self._fact_relations[indices], self._fact_nodes[indices]

    def get_entity_name(self, node: int) -> str:
        """Return the name of the entity `node`, formatted for display."""
        return format_entity_name(self.graph.entity_names[node - self.graph.items])

    def has_display_name(self, node: int) -> bool:
        """Return whether the entity's name is meaningful to a user: neither an id nor a `List of ...` page."""
        return not is_opaque_entity_name(self.get_entity_name(node))

    def format_fact(self, relation: int, names: str) -> str:
        """Return the phrase for `relation` with `names` inserted, such as `directed by Ridley Scott`."""
        return self._phrases[relation].format(names)

    def compute_rarity(self, item_count: int) -> float:
        """Return the rarity of a feature that `item_count` items have: 1 for one item, and about 0 for all items."""
        return 1 - math.log(max(item_count, 1), self.graph.items + 1)

    @cached_property
    def _index_by_topic_word(self) -> dict[str, int]:
        """The vocabulary index of each word that occurs in item descriptions and is not too common."""
        max_item_count = max(_MAX_WORD_ITEM_FRACTION * self.graph.items, 2)
        word_indices = np.flatnonzero((self.word_item_counts > 0) & (self.word_item_counts <= max_item_count))
        return {self.graph.vocabulary[index]: index for index in word_indices.tolist()}

    def build_topic_matcher(self) -> TopicMatcher:
        """Build a matcher for this catalogue's genres, named entities and description words."""
        graph = self.graph
        genre_nodes = np.unique(self._fact_nodes[self.is_genre_relation[self._fact_relations]])
        informative_nodes = self._fact_nodes[self.informativeness[self._fact_relations] > 0.1]
        other_nodes = np.setdiff1d(informative_nodes, np.r_[genre_nodes, graph.item_entity])
        genre_names, other_names = (
            {node: graph.entity_names[node - graph.items] for node in nodes.tolist()}
            for nodes in (genre_nodes, other_nodes)
        )
        # In ascending order of popularity, so that the most popular item of a shared title is written last.
        popularity_by_title = {
            make_phrase_key(split_normalized_words(parse_title(graph.titles[item]).name)): int(self.popularity[item])
            for item in self.popularity.argsort().tolist()
        }
        item_counts_by_word = {
            word: int(self.word_item_counts[index]) for word, index in self._index_by_topic_word.items()
        }
        entities = LinkedEntities(genre_names, other_names, self.node_item_counts.tolist())
        return TopicMatcher(entities, item_counts_by_word, popularity_by_title)

    def find_word_forms(self, word: str) -> list[int]:
        """Return the vocabulary indices of `word`, its base form and their plurals, among the items' words."""
        stems = [*generate_stems(word)]
        plurals = (plural for stem in stems for plural in self._get_plural_index(stem[:1]).get(stem, ()))
        forms = {*stems, *plurals} & self._index_by_topic_word.keys()
        return [self._index_by_topic_word[form] for form in sorted(forms)]

    def _index_plurals(self, initial: str) -> dict[str, list[str]]:
        """Group the items' words that start with `initial` by base form, except participles: `boxing` is no `box`."""
        words_by_stem = defaultdict(list)
        for word in self._index_by_topic_word:
            for stem in generate_stems(word) if word[:1] == initial and not word.endswith(("ed", "ing")) else ():
                words_by_stem[stem].append(word)
        return words_by_stem

    def match_items(self, topic: Topic, *, is_broad_match: bool = False) -> BoolArray:
        """Return the mask `[item_count]` of the items that match `topic`.

        `is_broad_match` is for exclusions. Any relation to the topic's nodes then matches, as does a word of the topic
        in a description or, except for a genre, in a review.
        """
        if topic.kind == TopicKind.YEARS:
            return self._match_years(topic)
        if topic.kind == TopicKind.POPULARITY:  # the lower bound is 0 in a request for the long tail
            return self._popular_mask.copy() if topic.bounds[0] else ~self._popular_mask
        if topic.kind == TopicKind.SEQUEL:
            return self._sequel_mask
        item_mask = np.zeros(self.graph.items, bool)
        items_by_description_word, items_by_review_word = self._items_by_word
        if topic.kind == TopicKind.WORD or (is_broad_match and (topic.kind == TopicKind.GENRE or topic.keywords)):
            word_indices = np.array(
                [index for word in topic.keywords or [topic.name] for index in self.find_word_forms(word)], np.int64
            )
            item_mask[items_by_description_word.take_rows(word_indices).values] = True
            matches_reviews = is_broad_match and topic.kind != TopicKind.GENRE
            item_mask[items_by_review_word.take_rows(word_indices).values] |= matches_reviews
        fact_indices = self._facts_by_node.take_rows(np.fromiter(topic.nodes, np.int64)).values
        if not is_broad_match:
            fact_indices = self._filter_facts_by_relation(topic, fact_indices)
        item_mask[self._fact_items[fact_indices]] = True
        return item_mask

    @cached_property
    def _items_by_word(self) -> list[Ragged]:
        """Two inverted indexes from a word to the items that contain it: for descriptions, and for reviews."""
        graph = self.graph
        word_tables = graph.item_words, graph.review_words
        return [Ragged.from_pairs(words.values, words.row_indices, len(graph.vocabulary)) for words in word_tables]

    def rescale_year_bounds(self, topic: Topic, item_mask: BoolArray) -> Topic:
        """Return `topic`, with its year quantiles taken over the items in `item_mask` if none of them matches it.

        For example, `older` then selects a recent director's earliest films. Any other topic is returned unchanged.
        """
        years = self._years[item_mask & np.isfinite(self._years)]
        if (
            topic.kind != TopicKind.YEARS
            or topic.bounds[1] > 1
            or not len(years)
            or (self._match_years(topic) & item_mask).any()
        ):
            return topic
        low, high = np.quantile(years, topic.bounds).tolist()
        return topic._replace(name="older" if topic.bounds[0] == 0 else "newer", bounds=(low, high))

    @cached_property
    def _sequel_mask(self) -> BoolArray:
        """`[item_count]`: whether the title has a sequel number. Other sequels are not detected."""
        names = [parse_title(title).name for title in self.graph.titles]
        return np.array([bool(_SEQUEL_PATTERN.search(name)) for name in names])

    @cached_property
    def _popular_mask(self) -> BoolArray:
        return compute_popular_mask(self.graph)

    def _match_years(self, topic: Topic) -> BoolArray:
        """Return `[item_count]`: whether each item's year is within `topic.bounds`, which may be quantiles."""
        low, high = topic.bounds
        if high <= 1 and not np.isnan(self._years).all():
            low, high = np.nanquantile(self._years, topic.bounds)
        return np.asarray((self._years >= low) & (self._years <= high))

    def _filter_facts_by_relation(self, topic: Topic, fact_indices: IntArray) -> IntArray:
        """Return the `fact_indices` whose relation `topic` implies: a genre relation, its role, or a key relation.

        `Tom Hanks` matches the films that he stars in and not those that he produced, unless key facts such as
        `starring` are at most 20% of his facts.
        """
        relations = self._fact_relations[fact_indices]
        if topic.kind != TopicKind.NAME:
            return fact_indices.compress(self.is_genre_relation[relations])
        role_relations = [relation for relation, predicate in enumerate(self.predicates) if predicate == topic.role]
        matches_role = np.isin(relations, role_relations)
        is_key_fact = self.informativeness[relations] >= KEY_FACT_THRESHOLD
        if matches_role.any():
            return fact_indices.compress(matches_role)
        return fact_indices.compress(is_key_fact) if is_key_fact.sum() > 0.2 * len(is_key_fact) else fact_indices

    def find_items_with_missing_facts(self, topic: Topic) -> BoolArray:
        """Return the mask `[item_count]` of the items that have no fact with the most common relation of `topic`.

        Such an item may match the topic without the graph recording it, as a film with no genre may be a horror film.
        """
        relations = self._fact_relations[self._facts_by_node.take_rows(np.fromiter(topic.nodes, np.int64)).values]
        is_missing = np.full(self.graph.items, bool(len(relations)))
        if len(relations):
            is_missing[self._fact_items[self._fact_relations == np.bincount(relations).argmax()]] = False
        return is_missing

    @cached_property
    def _years(self) -> FloatArray:
        return extract_item_years(self.graph)

    @cached_property
    def _fact_vectors(self) -> tuple[Matrix, Matrix]:
        """The TF-IDF matrix `[item_count, node_count]` of the items' facts, and its transpose."""
        vectors = compute_tf_idf(self._nodes_by_item)
        return vectors, Matrix(vectors.T)

    def compute_similarity(self, items: list[int]) -> FloatArray:
        """Return `[item_count]`: the highest cosine similarity between each item's facts and those of `items`."""
        vectors, transposed_vectors = self._fact_vectors
        return np.asarray((vectors[items] @ transposed_vectors).max(axis=0).toarray(), np.float32).ravel()
