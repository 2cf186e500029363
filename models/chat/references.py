"""Resolve references to earlier items: `the fourth one`, `it`, `those` and `the same director`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from graphstore.mentions.stance import Stance
from graphstore.mentions.titles import TitleMention
from models.chat.state import StateUpdate
from models.explanation.facts import CatalogueFacts
from models.parsing.types import DialogueAct, ItemReference, ParsedMessage, TopicKind, TopicMention

_PREDICATES_BY_ROLE = {"author": ("author", "writer"), "writer": ("writer", "screenwriter", "author")}
_PREDICATES_BY_ROLE |= {"starring": ("starring", "cast member", "voice actor")}


@dataclass
class ReferenceResolver:
    """The items that the next user message can refer to."""

    is_live: bool  # the user has seen a reply or a list of the advisor
    offered_items: set[int] = field(default_factory=set)  # by all assistant messages
    listed_items: Sequence[int | None] = ()  # `the second one` and `those`; None is an id that the catalogue lacks
    current_item: int | None = None  # `it`
    last_stance: Stance = Stance.NEUTRAL  # which `that one too` repeats

    def record_offer(self, items: list[int], focus_item: int | None) -> None:
        """Record the `items` of an assistant message. One about only `focus_item` or a listed item keeps the list."""
        if items:
            self.offered_items.update(items)
            self.current_item = items[0]
            if len(items) > 1 or items[0] not in (focus_item, *self.listed_items):
                self.listed_items = items

    def record_shown_items(self, items: Sequence[int | None]) -> None:
        """Replace the list with the `items` on the screen, if any. If `it` has left the list, it is the first one."""
        if items:
            if self.current_item is None or self.current_item in {*self.listed_items} - {*items}:
                self.current_item = items[0]
            self.listed_items, self.is_live = items, True

    def resolve_references(
        self, parsed: ParsedMessage, update: StateUpdate, facts: CatalogueFacts, stances_by_item: Mapping[int, Stance]
    ) -> ParsedMessage:
        """Return `parsed` with a title for each reference that states a preference, and with resolved roles.

        Record in `update` an ordinal that is out of range, and the item that the message asks about.
        """
        references = []
        for reference, stance in parsed.references:
            stance = self.last_stance if parsed.repeats_stance and stance == Stance.NEUTRAL else stance
            items = (item for item in self._find_items(reference) if item is not None)
            references += [(TitleMention(*reference[:2], (item,)), stance) for item in items]
        self.last_stance = references[-1][1] if references else Stance.NEUTRAL
        has_ordinal = any(reference.is_ordinal for reference, _ in parsed.references)
        update.has_unresolved_reference = has_ordinal and not references and self.is_live
        mentions = [(title.items[0], stance) for title, stance in references + parsed.titles if title.items]
        update.focus_item = self._find_focus_item(parsed, mentions)
        # `The same director` refers to the last item that was not rejected, or else to the top recommendation.
        role_items = [item for item, stance in (*stances_by_item.items(), *mentions) if not stance.is_rejection]
        role_item = role_items[-1] if role_items else self.current_item
        topics = [(_resolve_same_role(mention, facts, role_item), stance) for mention, stance in parsed.topics]
        topics = [pair for pair in topics if pair[0].topic.kind != TopicKind.SAME_ROLE]
        self.current_item = mentions[-1][0] if len(mentions) > len(references) else self.current_item
        titles = [pair for pair in references if pair[1].is_rejection]
        if self.is_live:  # a seen item is skipped; `thanks, that one sounds great` is no new preference
            titles += [(title, Stance.SKIPPED) for title, stance in references if stance == Stance.SEEN]
            titles += [pair for pair in references if pair[1] == Stance.LIKED and parsed.act != DialogueAct.THANKS]
        return parsed._replace(titles=parsed.titles + titles, topics=topics)

    def _find_focus_item(self, parsed: ParsedMessage, mentions: list[tuple[int, Stance]]) -> int | None:
        """Return the item that the message asks about, if any. `The second one` by itself is such a question."""
        if parsed.act in (DialogueAct.ASK, DialogueAct.WHY):
            if not (parsed.titles or parsed.topics or parsed.references):  # `why?`
                return self.current_item
            return mentions[0][0] if mentions and not any(stance.is_rejection for _, stance in parsed.topics) else None
        has_only_reference = len(mentions) == 1 and not (parsed.titles or parsed.topics or parsed.description)
        is_question = has_only_reference and mentions[0][1] in (Stance.NEUTRAL, Stance.DESCRIBED)
        return mentions[0][0] if is_question and parsed.act == DialogueAct.OTHER else None

    def _find_items(self, reference: ItemReference) -> Sequence[int | None]:
        if reference.positions == (0,) and not reference.is_ordinal:
            return [self.current_item]
        items, positions = self.listed_items, reference.positions
        return [items[index] for index in positions if -len(items) <= index < len(items)] if positions else items


def _resolve_same_role(mention: TopicMention, facts: CatalogueFacts, item: int | None) -> TopicMention:
    """Return `mention`, with a topic such as `the same director` replaced by the people with that role in `item`."""
    if (topic := mention.topic).kind != TopicKind.SAME_ROLE or item is None:
        return mention
    predicates = _PREDICATES_BY_ROLE.get(topic.role, (topic.role,))
    nodes = frozenset(node for relation, node in facts.get_item_facts(item) if facts.predicates[relation] in predicates)
    name = facts.get_entity_name(*nodes) if len(nodes) == 1 and facts.has_display_name(*nodes) else topic.name
    return mention._replace(topic=topic._replace(kind=TopicKind.NAME, name=name, nodes=nodes))
