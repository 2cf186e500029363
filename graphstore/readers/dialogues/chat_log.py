"""Read a chat log: a table in any format with one message per row. Rows of different dialogues may be interleaved."""

from collections.abc import Iterator, Mapping

import pandas as pd

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.dialogues.dialogue import Dialogue, Message
from graphstore.readers.dialogues.roles import RoleResolver
from graphstore.readers.frames import iter_rows
from graphstore.readers.rows.table import read_table
from graphstore.readers.rows.timestamps import parse_timestamps
from graphstore.text.markup import strip_markup

REQUIRED_COLUMNS, OPTIONAL_COLUMNS = ("dialogue_id", "role", "text"), ("user_id", "split", "items", "timestamp")


def read_chat_log(source: Source, titles: Mapping[str, str]) -> Iterator[Dialogue]:
    """Group the rows of `source` into dialogues, in chronological order if it has timestamps.

    A dialogue's user id comes from the user's rows. The linker detects items only if no row has `items`.
    """
    table = sort_chronologically(
        source, read_table(source, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, allow_empty=["role", "text"])
    )
    if len(table) and (table[["text", "items"]] == "").all(axis=None):
        raise InputError(f"{source.path}: no message has a `text`. Map another column to it in `columns`.")
    table = table[(table[["role", "text", "items"]] != "").any(axis=1)]
    has_item_labels, role_resolver, unit = (table["items"] != "").any(), RoleResolver(source), str(table.index.name)
    dialogues: dict[str, Dialogue] = {}
    rows = iter_rows(table.reset_index(), unit, *REQUIRED_COLUMNS, "user_id", "split", "items")
    for row_number, dialogue_id, role, text, user_id, split, items in rows:
        if not (dialogue := dialogues.get(dialogue_id)):
            location = SourceLocation(source.path, row_number, unit)
            dialogue = dialogues[dialogue_id] = Dialogue(location, dialogue_id, "", None, [])
        item_ids = [item_id for item_id in items.split("|") if item_id] if has_item_labels else None
        if text or item_ids:  # otherwise the row is an attachment or a tool call
            dialogue.messages.append(Message(role, strip_markup(text), item_ids))
        dialogue.split = dialogue.split or split or None
        if role_resolver.resolve_role(role) == "user":  # an assistant's row may contain the agent's id
            dialogue.user = dialogue.user or user_id
    return iter(dialogues.values())


def sort_chronologically(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    """Sort by timestamp. Ties keep their file order, or the reverse if the file lists the newest messages first."""
    if (table["timestamp"] == "").all():
        return table
    timestamps = parse_timestamps(source, table["timestamp"]).where(table["timestamp"] != "")
    table = table.assign(timestamp=timestamps)
    time_deltas = table.groupby("dialogue_id")["timestamp"].diff()
    table = table[::-1] if (time_deltas < 0).sum() > (time_deltas > 0).sum() else table
    # A message without a timestamp takes that of an adjacent message, so that it keeps its position.
    table["timestamp"] = table.groupby("dialogue_id")["timestamp"].ffill().to_numpy()
    table["timestamp"] = table.groupby("dialogue_id")["timestamp"].bfill().to_numpy()
    return table.sort_values("timestamp", kind="stable")
