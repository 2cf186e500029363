"""Stored feedback: which posted records are repeats, and which events of a user count before the next ETL."""

import hashlib
import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from graphstore.events.rating_rule import RatingRule
from graphstore.events.records import FeedbackRecord
from graphstore.snapshot.changes import Feedback

_WEIGHT_BY_KIND = {"like": 1.0, "neutral": 0.0, "dislike": -1.0}
_MICROSECONDS = 10**6


class FeedbackRow(NamedTuple):
    """One stored event."""

    user_id: str
    item_id: str
    kind: str
    rating: float | None
    quantity: float | None
    timestamp: int
    order_id: str

    def compute_opinion(self, rule: RatingRule) -> float | None:
        """Return the weight of the event's rating, like or dislike, or None if it has none."""
        weight = None if rule.scale == "count" else rule.compute_weight(self.rating)
        return _WEIGHT_BY_KIND.get(self.kind) if weight is None else weight

    def resolve_kind(self, rule: RatingRule) -> str:
        """Return the event's kind. As in a file, a count of 0 is no event, and a negative count is a return."""
        if rule.scale == "count" and self.kind in ("purchase", "view"):
            weight = rule.compute_weight(self.rating)
            return self.kind if weight is None or weight > 0 else "return" if weight else "skip"
        return self.kind


FEEDBACK_COLUMNS = ", ".join(FeedbackRow._fields)


def insert_feedback(connection: sqlite3.Connection, records: Sequence[FeedbackRecord], first_sequence: int) -> int:
    """Insert the `records` that are not repeats, with consecutive sequence numbers, and return their count."""
    digests = list(map(_compute_digest, records))
    indices_by_pair = defaultdict(list)
    for index, record in enumerate(records):
        indices_by_pair[record.user_id, record.item_id].append(index)
    new_indices = []
    for pair, all_indices in indices_by_pair.items():
        indices = [next(group) for _, group in groupby(all_indices, digests.__getitem__)]
        latest_digests = [
            digest
            for (digest,) in connection.execute(
                "SELECT digest FROM feedback WHERE user_id = ? AND item_id = ? ORDER BY sequence DESC LIMIT ?",
                (*pair, len(indices)),
            )
        ]
        # A retried batch repeats several events of a pair, such as a view and a purchase.
        if latest_digests[::-1] != [digests[index] for index in indices]:
            new_indices += indices[1:] if latest_digests[:1] == [digests[indices[0]]] else indices
    rows = (
        (
            sequence,
            *(record.user_id, record.item_id, record.kind, record.rating, record.quantity),
            record.timestamp or sequence // _MICROSECONDS,
            record.order_id or "",
            digests[index],
            bool(record.event_id or record.timestamp or record.order_id),
        )
        for sequence, index in enumerate(sorted(new_indices), first_sequence)
        for record in [records[index]]
    )
    statement = (
        "INSERT INTO feedback VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (digest) WHERE is_unique DO NOTHING"
    )
    return max(connection.executemany(statement, rows).rowcount, 0)


def _compute_digest(record: FeedbackRecord) -> bytes:
    quantity = record.quantity or float(record.kind != "return")  # without one, a return covers every unit
    content = record.event_id or [
        *(record.user_id, record.item_id, record.kind),
        *(record.rating, quantity, record.timestamp, record.order_id),
    ]
    return hashlib.blake2b(json.dumps(content).encode(), digest_size=16).digest()


def reduce_feedback(rows: Iterable[FeedbackRow], rule: RatingRule) -> list[Feedback]:
    """Return the events among one user's `rows`, oldest first, that count as `combine_events` counts them.

    The last entry of an item has the sign that ETL gives the pair.
    """
    events: list[tuple[FeedbackRow, bool]] = []
    opinions: dict[str, float] = {}
    units: dict[str, float] = {}  # purchased and not returned, by item
    for row in rows:
        item_id, kind, opinion = row.item_id, row.resolve_kind(rule), row.compute_opinion(rule)
        if kind == "cancel" and row.order_id:
            events = [event for event in events if (event[0].item_id, event[0].order_id) != (item_id, row.order_id)]
        if kind in ("skip", "cancel"):
            continue
        if opinion is not None:
            opinions[item_id] = opinion
        if kind == "purchase":
            units[item_id] = units.get(item_id, 0) + (row.quantity or 1)
        elif kind == "return":
            units[item_id] = max(units.get(item_id, 0) - (row.quantity or math.inf), 0)
        if units.get(item_id) == 0:
            events.append((row, False))
        elif weight := opinions.get(item_id, 1):
            events.append((row, weight > 0))
        else:
            events = [event for event in events if event[0].item_id != item_id]
    return [Feedback(row.item_id, is_positive) for row, is_positive in events]
