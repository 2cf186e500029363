"""Convert ranked lists to rows, for both DataFrames and exported files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from models.explanation.types import Recommendation
from tailgraph.api.ids import IdType


def build_list_columns(user_ids: Iterable[Any], rankings: Iterable[Sequence[Recommendation]]) -> dict[str, list[Any]]:
    """Return the columns user_id, rank (from 1), item_id, title, score and reasons, with a row for each listed item."""
    columns: dict[str, list[Any]] = {name: [] for name in ("user_id", "rank", "item_id", "title", "score", "reasons")}
    for user_id, ranking in zip(user_ids, rankings, strict=True):
        columns["user_id"] += [user_id] * len(ranking)
        columns["rank"] += range(1, len(ranking) + 1)
        for name in ("item_id", "title", "score", "reasons"):
            columns[name] += (getattr(item, name) for item in ranking)
    return columns


def build_list_frame(
    columns: dict[str, list[Any]], user_type: IdType | None, item_type: IdType, unknown_ids: list[Any]
) -> pd.DataFrame:
    """Return the result of `build_list_columns` as a DataFrame. Without `user_type`, its `user_id` is None."""
    frame = pd.DataFrame(
        {
            "user_id": user_type.restore_ids(columns["user_id"]) if user_type else pd.Series(columns["user_id"]),
            "rank": np.array(columns["rank"], np.int64),
            "item_id": item_type.restore_ids(columns["item_id"]),
            "title": pd.Series(columns["title"], dtype="str"),
            "score": np.array(columns["score"], np.float64),
            "reasons": pd.Series(columns["reasons"], dtype=object),
        }
    )
    frame.attrs["unknown_ids"] = unknown_ids
    return frame
