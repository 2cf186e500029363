"""Export users' lists and item vectors to files, for both Python and the commands."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from graphstore.filesystem.progress import track_progress
from models.advisor import Advisor, Ranking
from tailgraph.api.frame_schema import FrameSchema
from tailgraph.api.ids import IdType
from tailgraph.api.lists import build_list_columns
from tailgraph.api.table_files import write_tables

log = logging.getLogger(__name__)

_ROWS_PER_TABLE = 2**16  # a row group of a Parquet file
_VALUES_PER_VECTOR_TABLE = 2**20


class ExportSummary(NamedTuple):
    """What an export of lists has written."""

    user_count: int
    row_count: int
    unknown_ids: list[Any]


def export_lists(
    advisor: Advisor, frame_schema: FrameSchema, path: Path, user_ids: Sequence[str], rankings: Iterable[Ranking]
) -> ExportSummary:
    """Write `rankings`, one for each of `user_ids`, to `path` with a row per item, and log the progress."""
    schema = pa.schema(
        {
            "user_id": (frame_schema.user_id or IdType()).select_arrow_type(user_ids),
            "rank": pa.int64(),
            "item_id": frame_schema.item_id.select_arrow_type(advisor.list_item_ids()),
            "title": pa.string(),
            "score": pa.float64(),
            "reasons": pa.list_(pa.string()),
        }
    )
    unknown_ids, row_count = dict[str, None](), 0

    def iter_tables() -> Iterator[pa.Table]:
        nonlocal row_count
        columns, lists = build_list_columns((), ()), zip(user_ids, rankings, strict=True)
        for user_count, (user_id, ranking) in enumerate(track_progress(lists, "Ranking users", len(user_ids)), 1):
            unknown_ids.update(dict.fromkeys(ranking.unknown_ids))
            row_count += len(ranking)
            for name, values in build_list_columns([user_id], [ranking]).items():
                columns[name] += values
            if len(columns["rank"]) >= _ROWS_PER_TABLE or user_count == len(user_ids):
                yield pa.table(columns).cast(schema) if columns["rank"] else schema.empty_table()
                columns = build_list_columns((), ())

    log.info("Exporting the lists of %s users to %s", f"{len(user_ids):,}", path)
    write_tables(path, schema, iter_tables())
    log.info("Exported %s rows", f"{row_count:,}")
    return ExportSummary(len(user_ids), row_count, list(unknown_ids))


def export_vectors(advisor: Advisor, frame_schema: FrameSchema, path: Path) -> tuple[int, int]:
    """Write the columns `item_id` and `vector` to `path`, and return the item count and the dimension."""
    item_ids, vectors = advisor.get_item_vectors()
    item_count, dimension = vectors.shape
    vector_type = pa.list_(pa.from_numpy_dtype(vectors.dtype), dimension)
    id_type = frame_schema.item_id.select_arrow_type(item_ids)
    schema = pa.schema({"item_id": id_type, "vector": vector_type})
    step = max(_VALUES_PER_VECTOR_TABLE // dimension, 1)
    tables = (
        pa.table(
            {
                "item_id": item_ids[start : start + step],
                "vector": pa.FixedSizeListArray.from_arrays(vectors[start : start + step].ravel(), dimension),
            }
        ).cast(schema)
        for start in range(0, item_count, step)
    )
    write_tables(path, schema, tables)
    return item_count, dimension
