"""Types for the dialogue state: the preferences and constraints of a conversation after its last message."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphstore.snapshot import BoolArray
from graphstore.snapshot.types import USER
from models.dialogues.live_corpus import Message
from models.parsing.types import DialogueAct, Topic


class Turn(NamedTuple):
    """One message of a conversation. `role` is `USER` or `ASSISTANT`.

    `shown` has the ids of the items that were on the screen when a user typed the message, in order. An ordinal such as
    `the fourth one` indexes them, or without them the titles of the last reply.
    """

    text: str
    role: int = USER
    shown: Sequence[str] = ()


class Constraint(NamedTuple):
    """A set of items to include or exclude.

    An inclusion matches the items with any of its topics, as in `horror or a thriller`. An exclusion matches the items
    with all of them, as in `no romantic comedies`.
    """

    topics: tuple[Topic, ...]
    item_mask: BoolArray  # [item_count]
    is_hard_constraint: bool = False  # the model cannot infer it from the text
    is_exclusive: bool = False  # an inclusion that no other item may follow, as in `only horror`


class TitleGuess(NamedTuple):
    """The item chosen for a title as the user typed it, and the other items that the title may refer to."""

    source_text: str
    item: int
    alternative_items: list[int]


@dataclass
class StateUpdate:
    """The effects of the last user message, which the reply has to acknowledge."""

    act: DialogueAct = DialogueAct.OTHER
    has_new_preference: bool = False  # the message affects what to recommend
    focus_item: int | None = None  # the item that the message asks about
    title_guesses: list[TitleGuess] = field(default_factory=list)  # ambiguous or inexact titles
    # Each title as it was typed, and an item with a similar title if there is one.
    unknown_titles: list[tuple[str, int | None]] = field(default_factory=list)
    unmatched_topics: list[Topic] = field(default_factory=list)  # topics that no item has
    has_unmatched_description: bool = False  # no item fits `DialogueState.description`; set during ranking
    added_exclusions: list[Constraint] = field(default_factory=list)
    removed_exclusions: list[Constraint] = field(default_factory=list)
    # Earlier inclusions that no item satisfies together with the new ones.
    dropped_constraints: list[Constraint] = field(default_factory=list)
    disliked_items: list[int] = field(default_factory=list)
    skipped_items: list[int] = field(default_factory=list)
    has_unresolved_reference: bool = False  # such as `the fifth one` after three items


@dataclass
class DialogueState:
    """The accumulated state of a conversation. Items are identified by their rows."""

    messages: list[Message] = field(default_factory=list)  # the model's input, with rejected mentions masked
    liked_items: list[int] = field(default_factory=list)
    disliked_items: list[int] = field(default_factory=list)
    skipped_items: set[int] = field(default_factory=set)  # never recommended
    include_constraints: list[Constraint] = field(default_factory=list)  # oldest first
    exclude_constraints: list[Constraint] = field(default_factory=list)
    description: str = ""  # the requested content in the user's words, such as `gangster films`
    anchor_items: list[int] = field(default_factory=list)  # the X of a request for something `like X but Y`
    # Another assistant leads the conversation, as in the dialogues that the model has learned. Requests are then
    # evidence that is added to the model's logits. Otherwise they decide the order, and every inclusion is hard.
    defers_to_model: bool = False
    reply_count: int = 0  # assistant messages that the advisor wrote
    last_update: StateUpdate = field(default_factory=StateUpdate)

    @property
    def has_requirements(self) -> bool:
        """Whether the state has anything to apply to a model's scores."""
        has_items = self.disliked_items or self.skipped_items or self.anchor_items
        return bool(has_items or self.include_constraints or self.exclude_constraints or self.description)
