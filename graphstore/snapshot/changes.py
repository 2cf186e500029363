"""The changes that a dataset has received since a snapshot, in the form that serving reads them.

Every change has a sequence number, which increases over time. A snapshot contains those up to `Graph.event_sequence`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


@dataclass(frozen=True)
class ItemChange:
    """A new item, or new values for some fields of an item. None, or an absent key, keeps the current value."""

    sequence: int
    item_id: str
    title: str | None = None
    description: str | None = None
    genres: tuple[str, ...] | None = None
    skus: tuple[str, ...] | None = None  # further ids of the item
    facts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # predicate -> the names of all its entities
    attributes: Mapping[str, str] = field(default_factory=dict)  # as in `Graph.item_attributes`
    parent_id: str | None = None  # if set, `item_id` is the SKU of a variant of this item, and either may be new


class Feedback(NamedTuple):
    """One interaction of a user."""

    item_id: str  # an id or a SKU, which the catalogue may lack
    is_positive: bool


class UserChanges(NamedTuple):
    """The changes to one user."""

    is_deleted: bool  # if so, the snapshot's data of the user must not be used
    feedback: Sequence[Feedback]  # oldest first, and later than any deletion


class ChangeFeed(Protocol):
    """A source of changes. A call sees every change that any process has committed, and threads may share a feed."""

    def read_item_changes(self, after_sequence: int) -> Sequence[ItemChange]:
        """Return the changes to items with a sequence number above `after_sequence`, oldest first."""

    def read_user_changes(self, user_ids: Collection[str], after_sequence: int) -> Mapping[str, UserChanges]:
        """Return the changes above `after_sequence` of those among `user_ids` who have any."""

    def find_deleted_users(self, user_ids: Collection[str], after_sequence: int) -> set[str]:
        """Return those among `user_ids` who were deleted above `after_sequence`."""

    def list_user_ids(self, after_sequence: int) -> Sequence[str]:
        """Return the ids of the users who have feedback above `after_sequence`."""
