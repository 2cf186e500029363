"""Read adjacency lists, as KGAT and LightGCN publish them: on each line, a user id followed by its item ids."""

from collections.abc import Sequence

import pandas as pd

from graphstore.filesystem.compression import read_numbered_lines
from graphstore.manifest.source import Source
from graphstore.readers.frames import build_frame
from graphstore.readers.rows.table_candidate import TableCandidate


def find_adjacency_tables(source: Source) -> list[TableCandidate]:
    """Return the only table candidate, which has the columns user_id and item_id and one row per listed item."""

    def read_columns(columns: Sequence[str]) -> pd.DataFrame:
        pairs = (
            (line_number, ids[0], item_id)
            for line_number, line in read_numbered_lines(source.path, encoding=source.encoding)
            for ids in [line.split(source.separator)]
            for item_id in ids[1:]
            if item_id
        )
        table = build_frame(pairs, {"line": int, "userid": str, "itemid": str}).set_index("line")
        return table.reindex(columns=list(columns), fill_value="").set_axis(list(map(str, range(len(columns)))), axis=1)

    return [TableCandidate(["user_id", "item_id"], read_columns)]
