"""Read the frames that are passed to a trained model, with the readers and the options of its dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from graphstore.events import EventLog, FeedbackRecord, ItemRecord
from graphstore.events.rating_rule import DEFAULT_SCALE, RatingRule
from graphstore.events.record_files import read_feedback_records, read_item_records
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.interactions import read_events
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.rows.columns import matches_alias
from tailgraph.api.frame_schema import FrameSchema
from tailgraph.api.sources import FrameSource, build_entries, write_frame
from tailgraph.api.staging import log_reader_notes, open_staging_directory


class _IdentityMapping(dict[str, str]):
    """A mapping of each non-empty id to itself, for a catalogue that has any item."""

    def __missing__(self, item_id: str) -> str | None:
        return item_id or None


class FrameReader:
    """A reader of interactions and items for the dataset of `event_log`."""

    def __init__(self, event_log: EventLog, schema: FrameSchema) -> None:
        self._event_log, self._schema = event_log, schema

    def read_events(self, frame: object) -> pd.DataFrame:
        """Return the result of `read_events` for `frame`."""
        with self._open_interactions(frame, RatingRule.load(self._event_log.rating_rule_path)) as (source, min_rating):
            return read_events([source], Catalogue({}, _IdentityMapping()), min_rating)

    def read_feedback_records(self, frame: object) -> list[FeedbackRecord]:
        """Return a record for each row of `frame`."""
        rule = RatingRule.load(self._event_log.rating_rule_path)
        with self._open_interactions(frame, rule._replace(scale=rule.scale or DEFAULT_SCALE)) as (source, _):
            return read_feedback_records(source)

    def read_item_records(self, frame: object) -> list[ItemRecord]:
        """Return a record for each item or variant of `frame`."""
        with open_staging_directory(self._event_log.workspace) as directory:
            return read_item_records(self._build_source("items", self._write_frame(frame, directory, "items"), {}))

    @contextmanager
    def _open_interactions(self, frame: object, rule: RatingRule) -> Iterator[tuple[Source, float | None]]:
        """Yield the source of `frame` and its `min_rating`. A few ratings show no scale, so `rule` gives it."""
        role = "interactions"
        with open_staging_directory(self._event_log.workspace) as directory, log_reader_notes(directory, role):
            frame_source = self._write_frame(frame, directory, role)
            name = frame_source.source.columns.get("rating")
            has_ratings = name is not None and not matches_alias(name, "{feedback}", "{count}", "label")
            options = {"rating_scale": rule.scale, "unrated": rule.unrated} if has_ratings and rule.scale else {}
            yield self._build_source(role, frame_source, options), rule.min_rating if has_ratings else None

    def _write_frame(self, frame: object, directory: Path, role: str) -> FrameSource:
        return write_frame(frame, directory, role, role, {}, self._schema.columns.get(role, {}))

    def _build_source(self, role: str, frame_source: FrameSource, options: dict[str, Any]) -> Source:
        options = {**self._schema.reader_options.get(role, {}), **options}
        (entry,) = build_entries({role: frame_source}, {role: options})[role]
        return Source.model_validate(entry)
