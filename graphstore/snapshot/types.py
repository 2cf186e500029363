"""The dataclasses of a snapshot. Their field names are the keys in its JSON and safetensors files.

A node index refers to one numbering of items, then entities, then concepts, each group sorted by id. An item's node
index therefore equals its item index. A word index refers to `Graph.vocabulary`. The shape of a `Ragged` is written
as `[row_count, *]`. A field with a default is absent from format 1.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from graphstore.filesystem.arguments import StrPath, convert_path
from graphstore.filesystem.format_versions import read_snapshot_header
from graphstore.filesystem.settings import FOLD_COUNT
from graphstore.filesystem.usage_locks import acquire_usage_lock
from graphstore.snapshot import archive
from graphstore.snapshot.ragged import BoolArray, FloatArray, HalfArray, IntArray, Ragged
from graphstore.text.tokens import ITEM_SLOT

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)
ROLES = ("user", "assistant")
USER, ASSISTANT = range(2)
SPECIAL_WORDS = ("<pad>", "<unknown>", ITEM_SLOT)
PAD_INDEX, UNKNOWN_INDEX, SLOT_INDEX = range(3)
NO_FOLD = -1
# The ids of the users that stand for one guest's order, and for one dialogue without a user, start with these.
GUEST_PREFIX, ANONYMOUS_DIALOGUE_PREFIX = "order:", "dialogue:"


def get_validation_fold(test_fold: int) -> int:
    """Return the fold that contains the validation pairs."""
    return (test_fold + 1) % FOLD_COUNT


def make_empty_vectors() -> HalfArray:
    """Return the value of a field of sentence vectors when there is no text encoder."""
    return np.zeros((0, 0), np.float16)


@dataclass(frozen=True)
class Relations:
    """Typed edges, followed by their reverses. Relation `len(predicates) + r` is the reverse of relation `r`."""

    predicates: list[str]  # [predicate_count] name of each forward relation, sorted
    head: IntArray  # [edge_count] node index of the source
    relation: IntArray  # [edge_count] relation index, less than 2 * predicate_count
    tail: IntArray  # [edge_count] node index of the target
    sampled: BoolArray  # [edge_count] DGL's sample of the incoming edges per node and relation, for large graphs


@dataclass(frozen=True)
class Hyperedges:
    """The hyperedges of one kind."""

    anchor: IntArray  # [hyperedge_count] node index of the member at hop 0, or -1 if there is none
    members: Ragged  # [hyperedge_count, *] node indices, sorted by hop and then by index
    hops: IntArray  # [member_count] hop of each member, aligned with `members.values`


@dataclass(frozen=True)
class Graph:
    """The catalogue with its knowledge graph, words, hyperedges and popularity. It contains no dialogues."""

    language: str  # the manifest's language code
    item_ids: list[str]  # [item_count] sorted
    titles: list[str]  # [item_count]
    entity_ids: list[str]  # [entity_count] sorted; entity `e` has the node index `items + e`
    entity_names: list[str]  # [entity_count] display names
    nameable: IntArray  # [nameable_count] node indices of the entities that can be linked from message text
    concepts: list[str]  # [concept_count] sorted; concept `c` has the node index `first_concept + c`
    # [word_count] `SPECIAL_WORDS`, then the words of the catalogue, reviews and training dialogues, most frequent first
    vocabulary: list[str]
    item_entity: IntArray  # [item_count] node index of each item's entity
    item_words: Ragged  # [item_count, *] word indices of the title, genres, description and year
    item_keywords: Ragged  # [item_count, *] node indices of the concepts in the title and genres
    review_words: Ragged  # [item_count, *] word indices of the reviews' top TF-IDF words, in text order
    facts: Relations  # edges between entities
    word_relations: Relations  # edges between concepts
    hyperedges: dict[str, Hyperedges]  # by kind; the kind `dialogue` is in `Dialogues.hyperedge`
    popularity: IntArray  # [item_count] training dialogues that mention the item, plus its stored training pairs
    popularity_level: IntArray  # [item_count] level 1 is the least popular
    # Sentence vectors have length 1, or are zero where there is no text. Training fills them, not the export.
    item_vectors: HalfArray = field(default_factory=make_empty_vectors)  # [item_count, text_dim]
    review_vectors: HalfArray = field(default_factory=make_empty_vectors)  # [item_count, text_dim] mean of the reviews
    # By column name, [item_count]: the cells of the catalogue's other columns as text, with "" for a missing value
    item_attributes: dict[str, list[str]] = field(default_factory=dict)
    item_id_by_sku: dict[str, str] = field(default_factory=dict)
    # [item_count], or empty in an older snapshot: the item's words that `vocabulary` lacks, joined by spaces
    rare_item_words: list[str] = field(default_factory=list)
    event_sequence: int = 0  # the sequence number of the latest posted change that the snapshot contains

    @property
    def items(self) -> int:
        """Return the item count, which is also the node index of the first entity."""
        return len(self.item_ids)

    @property
    def first_concept(self) -> int:
        """Return the node index of the first concept."""
        return self.items + len(self.entity_ids)

    @property
    def nodes(self) -> int:
        """Return the total count of items, entities and concepts."""
        return self.first_concept + len(self.concepts)


@dataclass(frozen=True)
class Dialogues:
    """All dialogues, oldest first. Message indices run consecutively across dialogues."""

    ids: list[str]  # [dialogue_count]
    user_ids: list[str]  # [user_count] the users that have a dialogue, sorted
    user: IntArray  # [dialogue_count] index into `user_ids`, or -1 if the user is unknown
    split: IntArray  # [dialogue_count] TRAIN, VALID or TEST
    hyperedge: Ragged  # [dialogue_count, *] item indices of the members of its `dialogue` hyperedge
    starts: IntArray  # [dialogue_count + 1] dialogue `d` has the messages `range(starts[d], starts[d + 1])`
    role: IntArray  # [message_count] USER or ASSISTANT
    words: Ragged  # [message_count, *] word indices; an item's title is replaced by SLOT_INDEX
    mentions: Ragged  # [message_count, *] node indices, in text order
    polarity: IntArray  # [mention_count] -1 if the mention is rejected, else 1; aligned with `mentions.values`
    is_split_given: bool = True  # whether the source files name the splits; if so, no model learns the test split
    message_vectors: HalfArray = field(default_factory=make_empty_vectors)  # [message_count, text_dim]; see `Graph`

    @property
    def dialogue_by_message(self) -> IntArray:
        """Return the dialogue index of each message, as `[message_count]`."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.starts))


@dataclass(frozen=True)
class Interactions:
    """Positive user-item pairs, sorted by user and item. Unless `has_source`, they come from mentions and posts."""

    user_ids: list[str]  # [user_count] the users with a pair or a dislike, sorted; may differ from `Dialogues.user_ids`
    test_fold: int  # the fold that is held out for testing
    user: IntArray  # [pair_count] index into `user_ids`
    item: IntArray  # [pair_count] item index
    weight: FloatArray  # [pair_count] above 0: the rating or count, or else the number of units bought and of views
    timestamp: IntArray  # [pair_count] Unix time in seconds of the latest event before a later split, or 0 if unknown
    fold: IntArray  # [pair_count] `test_fold` for a test pair; else the fold index, or NO_FOLD if it has none
    to_user: BoolArray  # [pair_count] DGL's sample of each user's pairs, for large graphs
    to_item: BoolArray  # [pair_count] the same for each item's pairs
    is_validation: BoolArray = field(default_factory=lambda: np.zeros(0, bool))  # [pair_count]; see `split`
    disliked: Ragged = field(default_factory=lambda: Ragged.from_lists([]))  # [user_count, *] item indices
    has_source: bool = False  # whether the pairs come from an interactions source
    is_test_given: bool = False  # whether the source files name the test split; if so, no model learns it
    is_validation_given: bool = False  # whether the source files name the validation split
    # [pair_count] the posted pairs among those from mentions, or [0] if there are none or if `has_source`
    is_posted: BoolArray = field(default_factory=lambda: np.zeros(0, bool))

    def drop_derived_pairs(self) -> Self:
        """Return the pairs that `is_posted` marks as a source of their own, or `self` if there are none."""
        if not self.is_posted.any():
            return self
        names = ("user", "item", "weight", "timestamp", "fold", "to_user", "to_item", "is_validation")
        arrays = {name: getattr(self, name)[self.is_posted] for name in names}
        return replace(self, **arrays, has_source=True, is_posted=np.zeros(0, bool))

    @property
    def split(self) -> IntArray:
        """Return TRAIN, VALID or TEST for each pair, as `[pair_count]`.

        The validation pairs are those that the popularity nodes do not count. If there are none, as with pairs from
        dialogues, they are a fixed half of the fold after the test fold.
        """
        split = np.where(self.fold == self.test_fold, TEST, TRAIN)
        validation_pairs = np.flatnonzero(self.is_validation)
        if not len(validation_pairs):
            next_fold_pairs = np.flatnonzero(self.fold == get_validation_fold(self.test_fold))
            validation_pairs = np.random.default_rng(0).permutation(next_fold_pairs)[::2]
        split[validation_pairs] = VALID
        return split

    @property
    def served_splits(self) -> tuple[int, ...]:
        """Return the splits whose pairs form the users' profiles in serving. A given test split is not among them."""
        return (TRAIN, VALID) if self.is_test_given else (TRAIN, VALID, TEST)


@dataclass(frozen=True)
class Snapshot:
    """An exported dataset: the only input of training."""

    name: str  # the dataset's name, followed by a hash of the content
    dataset: str  # the dataset's name
    graph: Graph
    dialogues: Dialogues
    interactions: Interactions
    directory: Path | None = None  # where `archive` reads the texts from; None for the reduced copy in a run

    @property
    def has_stored_pairs(self) -> bool:
        """Return whether `interactions` come from a source of their own. Format 1 shows that only without dialogues."""
        return self.interactions.has_source or not self.dialogues.ids

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """Load the snapshot in the directory `folder`, which stays marked as in use while the result is referenced."""
        folder = convert_path(folder, "folder")
        header = read_snapshot_header(folder)
        snapshot = cls(
            header["name"],
            header["dataset"],
            archive.read_archive(folder, "graph", Graph),
            archive.read_archive(folder, "dialogues", Dialogues),
            archive.read_archive(folder, "interactions", Interactions),
            folder,
        )
        acquire_usage_lock(folder, snapshot)
        return snapshot
