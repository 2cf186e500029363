"""Update the constraints and the description of a dialogue state from a message."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from graphstore.mentions.stance import Stance
from graphstore.text.english import generate_stems
from graphstore.text.names import split_normalized_words
from models.chat.state import Constraint, DialogueState
from models.explanation.facts import CatalogueFacts
from models.parsing.types import Connector, DialogueAct, ParsedMessage, Topic, TopicKind, TopicMention

_MAX_INCLUSIONS = 6  # only the most recent are kept
_NAMED_KINDS = TopicKind.GENRE, TopicKind.NAME
_AUDIENCE = "for kids"  # the only mood that outlasts its request


def apply_request(
    state: DialogueState, facts: CatalogueFacts, parsed: ParsedMessage, listed_items: Sequence[int | None]
) -> None:
    """Apply the examples, topics and description of `parsed` to `state`, and record the changes in its `last_update`.

    Examples from outside `listed_items` end the description, and each inclusion that none of them satisfies.
    """
    liked_titles = [title for title, stance in parsed.titles if not stance.is_rejection and stance != Stance.SEEN]
    examples = [title.items[0] for title in liked_titles if title.items]
    if examples and {*examples}.isdisjoint(listed_items):
        state.include_constraints = [old for old in state.include_constraints if old.item_mask[examples].any()]
        state.description = ""
    # Within a request, a topic without a clear stance is requested, as is one that narrows it: `with Tom Hanks`.
    unclear_stances = [Stance.NEUTRAL, Stance.DESCRIBED, Stance.ALLOWED] if parsed.is_refinement else [Stance.NEUTRAL]
    mentions = [
        (mention, Stance.LIKED if parsed.act == DialogueAct.REQUEST and stance in unclear_stances else stance)
        for mention, stance in parsed.topics
    ]
    update, constraints = state.last_update, list(_generate_constraints(state, facts, mentions))
    update.has_new_preference |= bool(constraints or parsed.description)
    allowed = [topic for new, stance in constraints if stance in (Stance.LIKED, Stance.ALLOWED) for topic in new.topics]
    allowed += _list_word_topics(parsed.description)
    update.removed_exclusions = [old for old in state.exclude_constraints if are_covered(old.topics, allowed)]
    update.added_exclusions = [new for new, stance in constraints if stance.is_rejection and new.item_mask.any()]
    changed_topics = [exclusion.topics for exclusion in (*update.removed_exclusions, *update.added_exclusions)]
    state.exclude_constraints = [old for old in state.exclude_constraints if old.topics not in changed_topics]
    state.exclude_constraints += update.added_exclusions

    inclusions = [new for new, stance in constraints if not stance.is_rejection and stance != Stance.ALLOWED]
    _end_replaced_request(state, parsed, inclusions)
    state.anchor_items = examples or state.anchor_items
    is_excluded = np.any([exclusion.item_mask for exclusion in state.exclude_constraints], axis=0)
    inclusions = [new for new in inclusions if (new.item_mask & ~is_excluded).any()]
    old_inclusions, state.include_constraints, ended_names = state.include_constraints, [], set[str]()
    for old in old_inclusions:
        is_satisfiable = (old.item_mask & ~is_excluded).any()
        if is_satisfiable and all((old.item_mask & new.item_mask).any() for new in inclusions):
            state.include_constraints.append(old)
        else:
            update.dropped_constraints += [old] if is_satisfiable else []
            ended_names.add(old.topics[0].name)  # a mood such as `darker` is also a part of the description
    parts = [part for part in state.description.split(", ") if part.lower() not in ended_names]
    state.description = ", ".join(filter(None, dict.fromkeys([*parts, *parsed.description.split(", ")])))
    state.include_constraints = [*state.include_constraints, *inclusions][-_MAX_INCLUSIONS:]


def is_lasting(inclusion: Constraint) -> bool:
    """Return whether `inclusion` outlasts another assistant's answer, because a model cannot infer it from the text."""
    return inclusion.is_exclusive or _get_kind(inclusion.topics[0]) not in _NAMED_KINDS


def are_covered(excluded_topics: Sequence[Topic], requested_topics: Sequence[Topic]) -> bool:
    """Return whether `requested_topics` contradict each of `excluded_topics`.

    `Horror` contradicts `no horror` and `nothing scary`, `scary` only the latter, and `wolves` contradicts `no wolf`.
    """

    def is_covered(excluded: Topic, requested: Topic) -> bool:
        if excluded.nodes:
            return excluded.kind in (requested.kind, TopicKind.MOOD) and requested.nodes >= excluded.nodes
        common_stems = {*generate_stems(excluded.name)} & {*generate_stems(requested.name)}
        return excluded.kind == requested.kind and bool(common_stems)

    return all(any(is_covered(excluded, requested) for requested in requested_topics) for excluded in excluded_topics)


def _generate_constraints(
    state: DialogueState, facts: CatalogueFacts, mentions: list[tuple[TopicMention, Stance]]
) -> Iterator[tuple[Constraint, Stance]]:
    """Yield the constraints that `mentions` state, and record the topics that no item has.

    Rejections are combined if one qualifies the other, as in `no comedies with Adam Sandler`. Other mentions are
    combined if they are alternatives of one category, as in `horror or a thriller`.
    """
    groups: list[tuple[list[TopicMention], Stance]] = []
    for mention, stance in mentions:
        is_joined = mention.connector == (Connector.QUALIFIER if stance.is_rejection else Connector.ALTERNATIVE)
        is_joined = is_joined and bool(groups) and stance == groups[-1][1]
        if not (is_joined and (stance.is_rejection or _get_kind(groups[-1][0][0].topic) == _get_kind(mention.topic))):
            groups.append(([], stance))
        groups[-1][0].append(mention)
    requested = [mention.topic for mention, stance in mentions if not stance.is_rejection]
    requested += [topic for inclusion in state.include_constraints for topic in inclusion.topics]
    genre_nodes = {node for topic in requested if _get_kind(topic) == TopicKind.GENRE for node in topic.nodes}
    masks = [old.item_mask for old in state.include_constraints if old.topics[0].kind != TopicKind.YEARS]
    for group, stance in groups:
        topics = [mention.topic for mention in group]
        if stance == Stance.DESCRIBED or (stance == Stance.SEEN and topics[0].kind not in _NAMED_KINDS):
            continue  # `it was funny` and `I saw it in the 90s` are not requests
        if stance.is_rejection:  # `horror, but less gory` excludes only the horror items with a keyword such as `gore`
            topics = [topic._replace(nodes=topic.nodes - genre_nodes) if topic.keywords else topic for topic in topics]
        elif masks:  # `older` can be relative to the items that the other inclusions leave
            topics = [facts.rescale_year_bounds(topic, np.min(masks, axis=0)) for topic in topics]
        topic_masks = np.stack([facts.match_items(topic, is_broad_match=stance.is_rejection) for topic in topics])
        state.last_update.unmatched_topics += compress(topics, ~topic_masks.any(1))
        item_mask = topic_masks.all(0) if stance.is_rejection else topic_masks.any(0)
        is_hard = any(mention.is_hard_constraint for mention in group)
        yield Constraint(tuple(topics), item_mask, is_hard, any(mention.is_exclusive for mention in group)), stance


def _end_replaced_request(state: DialogueState, parsed: ParsedMessage, inclusions: list[Constraint]) -> None:
    """Remove from `state` what the message `parsed`, with its new `inclusions` and exclusions, replaces.

    A period replaces a period, and a name a name. `A western` and `ghost stories` start a new request, which ends the
    earlier genres, moods and description, whereas `funnier`, `for kids` and `set in Paris` narrow the request.
    """
    kinds = {_get_kind(new.topics[0]) for new in inclusions}
    has_genre = TopicKind.GENRE in {_get_kind(new.topics[0]) for new in inclusions if new.topics[0].name != _AUDIENCE}
    is_new_request = bool(has_genre or parsed.description) and (parsed.is_replacement or not parsed.is_refinement)

    def is_replaced(old: Constraint) -> bool:
        if (kind := _get_kind(old.topics[0])) != TopicKind.GENRE or any(old.topics == new.topics for new in inclusions):
            return kind in kinds
        return is_new_request and old.topics[0].name != _AUDIENCE and (has_genre or not old.is_exclusive)

    state.include_constraints = [old for old in state.include_constraints if not is_replaced(old)]
    described_topics = _list_word_topics(state.description)
    if is_new_request or any(are_covered(new.topics, described_topics) for new in state.last_update.added_exclusions):
        state.description, state.anchor_items = "", []


def _get_kind(topic: Topic) -> TopicKind:
    """Return the kind of `topic`. A mood counts as a genre, so that `something funny` can replace `horror`."""
    return TopicKind.GENRE if topic.kind == TopicKind.MOOD else topic.kind


def _list_word_topics(description: str) -> list[Topic]:
    return [Topic(TopicKind.WORD, word) for word in split_normalized_words(description)]
