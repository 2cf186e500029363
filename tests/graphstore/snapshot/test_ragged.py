"""Property tests that compare each `Ragged` operation with the same operation on lists of lists."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphstore.snapshot import Ragged

ROW = st.lists(st.integers(0, 4), max_size=6)
ROWS = st.lists(ROW, max_size=6)


def to_lists(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


@given(ROWS)
def test_from_lists_preserves_rows_and_positions(rows):
    ragged = Ragged.from_lists(rows)
    assert to_lists(ragged) == rows
    expected = [(row_index, position) for row_index, row in enumerate(rows) for position in range(len(row))]
    assert list(zip(ragged.row_indices, ragged.positions, strict=True)) == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9))))
def test_from_pairs_preserves_order_within_rows(pairs):
    row_indices, values = np.array(pairs, np.int64).reshape(-1, 2).T
    expected = [[value for row_index, value in pairs if row_index == row] for row in range(5)]
    assert to_lists(Ragged.from_pairs(row_indices, values, 5)) == expected


@given(ROWS, st.integers(0, 4))
def test_truncate_filter_and_deduplicate_match_lists(rows, limit):
    ragged = Ragged.from_lists(rows)
    assert to_lists(ragged.truncate_rows(limit)) == [row[:limit] for row in rows]
    assert to_lists(ragged.filter_values(ragged.values > limit)) == [
        [value for value in row if value > limit] for row in rows
    ]
    assert to_lists(ragged.deduplicate_values()) == [list(dict.fromkeys(row)) for row in rows]


@given(ROWS, ROW, st.lists(ROW, min_size=5, max_size=5))
def test_take_rows_and_expand_values_match_lists(rows, row_indices, table):
    ragged = Ragged.from_lists(table)
    assert to_lists(ragged.take_rows(np.array(row_indices, np.int64))) == [table[row] for row in row_indices]
    assert to_lists(Ragged.from_lists(rows).expand_values(ragged)) == [
        [value for table_row in row for value in table[table_row]] for row in rows
    ]


@given(ROWS, st.integers(0, 8))
def test_padded_array_and_incidence_matrix_match_lists(rows, min_width):
    ragged, width = Ragged.from_lists(rows), max(1, min_width, *map(len, rows))
    assert ragged.to_padded(-1, min_width=min_width).tolist() == [row + [-1] * (width - len(row)) for row in rows]
    assert ragged.matrix(5).toarray().tolist() == [[row.count(value) for value in range(5)] for row in rows]
