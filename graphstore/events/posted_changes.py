"""An event log as a source of ETL. It is read in full and never consumed, so each change is in the graph once."""

import json
from dataclasses import replace

import pandas as pd

from graphstore.events.catalogue_baseline import CatalogueVersion, find_superseded_fields, save_baseline
from graphstore.events.fingerprint import get_event_sequence, hash_catalogue
from graphstore.events.item_fields import ItemField, group_item_changes
from graphstore.events.log import EventLog, LogContents, select_deleted_users
from graphstore.events.posted_facts import apply_posted_facts
from graphstore.events.posted_feedback import append_feedback
from graphstore.events.rating_rule import RatingRule
from graphstore.linking.knowledge import Knowledge
from graphstore.manifest import Manifest, SplitOptions
from graphstore.readers.catalogue.given_splits import NO_SPLIT
from graphstore.readers.catalogue.item_changes import apply_item_changes, resolve_item_ids
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.catalogue.pairs import combine_events
from graphstore.readers.diagnostics import get_diagnostics
from graphstore.readers.dialogues import Dialogue
from graphstore.schema.split_records import FOLD_BY_SPLIT, POSTED_COUNT_NAME
from graphstore.schema.table_cache import NO_CACHE, TableCache
from graphstore.snapshot.changes import ItemChange
from graphstore.snapshot.types import TRAIN
from graphstore.splitting.interactions import split_interactions


class PostedChanges:
    """The changes in `log` that one build of `manifest` applies to what it reads from the files.

    `source_hashes_json`, the build's fingerprint, limits them to its state of the log. Without it, all changes apply,
    and the files supersede none.
    """

    def __init__(self, manifest: Manifest, log: EventLog | None = None, source_hashes_json: str = "") -> None:
        self._manifest, self._log, self._source_hashes_json = manifest, log, source_hashes_json
        sequence = get_event_sequence(source_hashes_json) if source_hashes_json else log and log.read_last_sequence()
        self._contents = log.read_contents(sequence) if log and sequence else LogContents([], [], frozenset())
        self._item_changes: list[ItemChange] = []
        self._superseded_fields: set[ItemField] = set()
        self._baseline: tuple[pd.DataFrame, CatalogueVersion] | None = None
        self._rating_rule: RatingRule | None = None

    @property
    def item_ids(self) -> list[str]:
        """The ids of the items that `apply_to_items` has added or changed."""
        return [change.item_id for change in self._item_changes]

    @property
    def deleted_users(self) -> list[object]:
        """The digests on which `filter_dialogues` and `filter_events` depend."""
        return [*sorted(self._contents.deleted_users)]

    @property
    def item_facts(self) -> list[object]:
        """The item ids and facts on which `apply_to_knowledge` depends."""
        return [(change.item_id, change.facts) for change in self._item_changes if change.facts]

    def apply_to_items(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return `items`, the result of `read_items`, with the posted items and fields."""
        if self._log and self._source_hashes_json:
            modified_at = max(source.path.stat().st_mtime_ns for source in self._manifest.iter_sources("items"))
            version = CatalogueVersion(hash_catalogue(json.loads(self._source_hashes_json)), modified_at // 1000)
            self._baseline = items, version
            self._superseded_fields = find_superseded_fields(
                self._contents.item_fields, items, version, self._log.catalogue_baseline_path
            )
        if not (fields := [field for field in self._contents.item_fields if field not in self._superseded_fields]):
            return items
        changes = group_item_changes(fields)
        item_ids = resolve_item_ids(items, changes)
        self._item_changes = [
            replace(change, item_id=item_id) for change, item_id in zip(changes, item_ids, strict=True)
        ]
        return apply_item_changes(items, changes)

    def apply_to_knowledge(self, knowledge: Knowledge) -> Knowledge:
        """Return `knowledge` with the facts of the posted items."""
        return apply_posted_facts(knowledge, self._item_changes)

    def filter_dialogues(self, dialogues: list[Dialogue]) -> list[Dialogue]:
        """Return the `dialogues` that do not belong to a deleted user."""
        user_ids = (dialogue.user for dialogue in dialogues if dialogue.user)
        deleted_ids = select_deleted_users(user_ids, self._contents.deleted_users)
        return [dialogue for dialogue in dialogues if dialogue.user not in deleted_ids]

    def filter_events(self, events: pd.DataFrame) -> pd.DataFrame:
        """Return `events`, the result of `read_events`, without the rows and the categories of the deleted users."""
        if self._contents.deleted_users and not events.empty:
            deleted_ids = select_deleted_users(events["user_id"].cat.categories.tolist(), self._contents.deleted_users)
            if deleted_ids:
                events = events[~events["user_id"].isin(deleted_ids)].reset_index(drop=True)
                events["user_id"] = events["user_id"].cat.remove_categories(deleted_ids)
        return events

    def apply_to_events(self, events: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
        """Return `events`, the result of `filter_events`, with the posted feedback."""
        self._rating_rule = self._select_rating_rule()
        return append_feedback(events, self._contents.feedback, catalogue, self._rating_rule)

    def split_interactions(
        self, file_events: pd.DataFrame, catalogue: Catalogue, cache: TableCache = NO_CACHE
    ) -> pd.DataFrame:
        """Return the result of `split_interactions` for `apply_to_events`."""
        events, options = self.apply_to_events(file_events, catalogue), self._manifest.split
        if file_events.columns.empty and not events.empty:  # options for absent files must not reject the feedback
            events = file_events if combine_events(events).empty else events
            pairs = split_interactions(events, SplitOptions(fold=options.fold), cache)
            get_diagnostics().counts[POSTED_COUNT_NAME] = len(pairs)
            return pairs.assign(fold=FOLD_BY_SPLIT[TRAIN])  # the dialogues give the held-out data
        if len(events) > len(file_events) and options.base_method is None and _needs_folds(file_events):
            options = options.model_copy(update={"fold": options.fold})  # an explicit fold selects that method
        return split_interactions(events, options, cache)

    def save_baselines(self) -> None:
        """Record the files' values, against which later posts are interpreted. Call it once the files are accepted."""
        if self._log and self._baseline:
            items, version = self._baseline
            self._log.supersede_fields(self._superseded_fields, version.digest)
            save_baseline(self._log.catalogue_baseline_path, items, version)
        if self._log and self._rating_rule:
            self._rating_rule.save(self._log.rating_rule_path)

    def _select_rating_rule(self) -> RatingRule:
        """Return the rule of the widest scale among the files that were read."""
        scales = get_diagnostics().rating_scales
        scale, unrated = max(
            scales, key=lambda entry: 0 if entry[0] == "count" else entry[0][1] - entry[0][0], default=(None, None)
        )
        return RatingRule(scale, unrated, self._manifest.split.min_rating)


def _needs_folds(file_events: pd.DataFrame) -> bool:
    """Return whether the files give no splits and no order in time, which the times of posts must not replace."""
    times = file_events["timestamp"].to_numpy()
    times = times[times != 0]
    return bool((file_events["split"] == NO_SPLIT).all() and (times == times[:1]).all())
