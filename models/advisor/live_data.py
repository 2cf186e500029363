"""A run's users and items, with the changes that a feed has received since the run's snapshot."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from graphstore.snapshot.changes import ChangeFeed, UserChanges
from graphstore.snapshot.types import ANONYMOUS_DIALOGUE_PREFIX, GUEST_PREFIX
from models.advisor.adapters import RankerAdapter
from models.advisor.catalogue_view import CatalogueView
from models.text.encoder import TextEncoder

_NO_CHANGES = UserChanges(is_deleted=False, feedback=())


class LiveUser(NamedTuple):
    """A user, with the items whose latest posted feedback is positive or negative, oldest first."""

    stored_index: int = -1  # among the run's users; -1 for any other user, and for a deleted one
    positive_items: Sequence[int] = ()
    negative_items: Sequence[int] = ()
    unknown_ids: Sequence[str] = ()  # the user's id, if neither the run nor the feed has their data


class LiveData:
    """The current catalogue and users. Each call reads the feed, and threads may share an instance."""

    def __init__(self, adapter: RankerAdapter, feed: ChangeFeed | None, text_encoder: TextEncoder | None) -> None:
        self._adapter, self._feed, self._lock = adapter, feed, threading.Lock()
        self.run_view = self._view = CatalogueView.from_adapter(adapter, text_encoder)
        self._run_sequence = self.run_view.sequence

    def read_view(self) -> CatalogueView:
        """Return the catalogue with every committed change."""
        with self._lock:
            if self._feed and (changes := self._feed.read_item_changes(self._view.sequence)):
                self._view = self._view.apply_changes(changes)
            return self._view

    def read_users(self, view: CatalogueView, user_ids: Sequence[str]) -> list[LiveUser]:
        """Return each user of `user_ids`. Feedback on an item that `view` lacks is left out."""
        changes_by_user = self._feed.read_user_changes(user_ids, self._run_sequence) if self._feed and user_ids else {}
        return [self._build_user(view, user_id, changes_by_user.get(user_id, _NO_CHANGES)) for user_id in user_ids]

    def _build_user(self, view: CatalogueView, user_id: str, changes: UserChanges) -> LiveUser:
        index = -1 if changes.is_deleted else self._adapter.index_by_user_id.get(user_id, -1)
        is_positive_by_item: dict[int, bool] = {}
        for item_id, is_positive in changes.feedback:
            if (item := view.content.catalogue.find_item_row(item_id)) is not None:
                is_positive_by_item.pop(item, None)
                is_positive_by_item[item] = is_positive
        return LiveUser(
            index,
            [item for item, is_positive in is_positive_by_item.items() if is_positive],
            [item for item, is_positive in is_positive_by_item.items() if not is_positive],
            [user_id] if index < 0 and not changes.feedback else [],
        )

    def list_user_ids(self) -> list[str]:
        """Return the run's users, then the posted ones, without guests and deleted users."""
        user_ids = list(self._adapter.index_by_user_id)
        if self._feed:
            deleted_ids = self._feed.find_deleted_users(user_ids, self._run_sequence)
            user_ids = [user_id for user_id in user_ids if user_id not in deleted_ids]
            user_ids += self._feed.list_user_ids(self._run_sequence)
        prefixes = GUEST_PREFIX, ANONYMOUS_DIALOGUE_PREFIX
        return [user_id for user_id in dict.fromkeys(user_ids) if not user_id.startswith(prefixes)]
