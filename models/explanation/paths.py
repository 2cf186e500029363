"""Selection and order of an item's reasons. An attribution becomes a reason only if a path in the graph supports it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from graphstore.text.tokens import tokenize_text
from models.explanation.baskets import Baskets
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.explanation.model_reasons import ModelReasons
from models.explanation.reason_builder import MAX_NAMES_PER_PHRASE, Reason, ReasonBuilder
from models.explanation.sources import LinkIndex
from models.explanation.templates import KEY_FACT_THRESHOLD, format_name_list
from models.interfaces.attribution import Attribution
from models.parsing.types import Topic

_MAX_REASONS_WITHOUT_REQUEST = 2  # per item; an item that matches a request gets one after the request's
_ITEMS_PER_CHUNK, _CHUNKS_PER_BATCH = 16, 32  # these bound the memory of `ModelReasons`


class ListToExplain(NamedTuple):
    """A list of items, and what its reasons may rest on."""

    items: Sequence[int]
    attributions: Sequence[Attribution]  # their lifts have one row per item
    requested_topics: Sequence[Topic] = ()
    show_counts: bool = True  # whether a reason may state a count of users or dialogues
    description: str = ""
    matching_items: Collection[int] = ()  # the items that match `description`


class PathExplainer:
    """A builder of reasons and item descriptions from the graph and the training baskets."""

    def __init__(self, catalogue: Catalogue, facts: CatalogueFacts, baskets: Sequence[Baskets]) -> None:
        self._catalogue, self._facts, self._link_index = catalogue, facts, LinkIndex(catalogue, facts, baskets)
        self._builder = ReasonBuilder(catalogue, facts, baskets)

    def explain_lists(self, lists: Sequence[ListToExplain]) -> list[list[list[Reason]]]:
        """Return the reasons for each item of each of `lists`.

        The match with the description comes first. Then come the requested topics that an item matches, and its
        attributions. An item with none of these gets its popularity as the only reason.
        """
        item_slots = self._iter_item_slots(lists)
        return [[*self._explain_list(entry, item_slots)] for entry in lists]

    def _iter_item_slots(self, lists: Sequence[ListToExplain]) -> Iterator[tuple[ModelReasons, int, int]]:
        """Yield, for each item of `lists` in turn, its batch's candidates, and its chunk's index and position there."""
        chunks = (
            (items[start:end], [entry._replace(lifts=entry.lifts[start:end]) for entry in attributions])
            for items, attributions, *_ in lists
            for start in range(0, len(items), _ITEMS_PER_CHUNK)
            for end in [start + _ITEMS_PER_CHUNK]
        )
        for batch in batched(chunks, _CHUNKS_PER_BATCH):
            item_lists, attribution_lists = zip(*batch, strict=True)
            candidates = ModelReasons(self._link_index, self._builder, item_lists, attribution_lists)
            for index, items in enumerate(item_lists):
                yield from ((candidates, index, position) for position in range(len(items)))

    def _explain_list(
        self, entry: ListToExplain, item_slots: Iterator[tuple[ModelReasons, int, int]]
    ) -> Iterator[list[Reason]]:
        builder, topic_masks = (
            self._builder,
            [(topic, self._facts.match_items(topic)) for topic in entry.requested_topics],
        )
        description_words = tokenize_text(entry.description) if entry.matching_items else ()
        words = {index for word in description_words for index in self._facts.find_word_forms(word)}
        for item, (candidates, index, position) in zip(entry.items, item_slots, strict=False):
            request_reasons = [builder.explain_description(item, words)] if item in entry.matching_items else []
            request_reasons += [builder.explain_topic(item, topic) for topic, mask in topic_masks if mask[item]]
            count = max(len(request_reasons) + 1, _MAX_REASONS_WITHOUT_REQUEST)
            reasons = candidates.select_reasons(index, position, count, needs_reason=not request_reasons)
            if request_reasons:
                reasons = _merge_reasons(request_reasons, reasons)
            reasons = reasons or [builder.explain_popularity(item, "popularity")]
            yield reasons if entry.show_counts else [reason.hide_counts() for reason in reasons]

    def describe_item(self, item: int, show_counts: bool = True) -> list[str]:
        """Return phrases for the key facts of `item`, genres first, or for its popularity if it has none."""
        facts, names_by_template = self._facts, defaultdict(list)
        key_facts = [
            fact for fact in facts.get_item_facts(item) if facts.informativeness[fact[0]] >= KEY_FACT_THRESHOLD
        ]
        key_facts.sort(
            key=lambda fact: (
                not facts.is_genre_relation[fact[0]],
                -facts.informativeness[fact[0]],
                -facts.node_item_counts[fact[1]],
                fact,
            )
        )
        for relation, node in key_facts:
            if self._catalogue.has_display_name(node):
                names_by_template[facts.format_fact(relation, "{}")].append(facts.get_entity_name(node))
        phrases = [
            template.replace("{}", format_name_list([*dict.fromkeys(names)][:MAX_NAMES_PER_PHRASE]))
            for template, names in names_by_template.items()
        ]
        if phrases:
            return phrases
        popularity = self._builder.explain_popularity(item, "")
        return [(popularity if show_counts else popularity.hide_counts()).text]


def _merge_reasons(request_reasons: list[Reason], model_reasons: list[Reason]) -> list[Reason]:
    """Return `request_reasons`, followed by the first of `model_reasons` that repeat none of them."""
    reasons_by_key: dict[object, Reason] = {}
    for reason in request_reasons:
        # Where the model also responded to the request, report the aspect of its first such reason.
        paths = (other.path for other in model_reasons if other.path.nodes == reason.path.nodes and other.path.edges)
        reasons_by_key.setdefault(reason.deduplication_key, reason._replace(path=next(paths, reason.path)))
    max_reason_count = len(reasons_by_key) + 1
    for reason in model_reasons:
        if len(reasons_by_key) < max_reason_count:
            reasons_by_key.setdefault(reason.deduplication_key, reason)
    return list(reasons_by_key.values())
