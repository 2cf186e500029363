"""The durable log of the items, feedback and user deletions that are posted to a dataset."""

from graphstore.events.log import EventLog, open_run_log
from graphstore.events.records import FeedbackRecord, ItemRecord, validate_records

__all__ = ["EventLog", "FeedbackRecord", "ItemRecord", "open_run_log", "validate_records"]
