"""`tailgraph add`: post items and feedback from files to a dataset's event log."""

from pathlib import Path
from typing import Annotated

from typer import Option

from graphstore.errors import InputError
from tailgraph.cli.options import DatasetArgument, JsonOption
from tailgraph.cli.output import print_json, print_text
lazy from flows.maintenance.event_logs import resolve_known_dataset
lazy from graphstore.events import EventLog
lazy from graphstore.events.record_files import infer_source, read_feedback_records, read_item_records
lazy from graphstore.workspace import Workspace


def add(
    dataset: DatasetArgument,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="A table of new items, or of new values for some of their columns.")
    ] = None,
    feedback: Annotated[
        Path | None, Option(metavar="FILE", help="A table of orders, ratings, likes or dislikes.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add items and feedback, which count at once and enter the graph with the next ETL."""
    if not (items or feedback):
        raise InputError("Pass --items FILE, --feedback FILE or both.")
    workspace = Workspace.at()
    log = EventLog(workspace, resolve_known_dataset(workspace, dataset))
    item_records = read_item_records(infer_source(items, "items")) if items else []
    feedback_records = read_feedback_records(infer_source(feedback, "interactions")) if feedback else []
    # Feedback is first, because the log may still reject one of its ratings.
    feedback_count = log.add_feedback(feedback_records)
    item_count = log.add_items(item_records)
    repeat_count = len(item_records) + len(feedback_records) - item_count - feedback_count
    if as_json:
        print_json({"dataset": log.dataset, "items": item_count, "feedback": feedback_count, "repeats": repeat_count})
    else:
        print_text(
            f"Added {item_count:,} item changes and {feedback_count:,} feedback events to {log.dataset}. "
            f"Skipped {repeat_count:,} repeats."
        )
