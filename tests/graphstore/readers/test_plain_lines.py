"""Wherever Arrow parses a delimited file, it gives the rows that the csv module gives."""

import random

import pytest

from graphstore.manifest.source import Source
from graphstore.readers.rows import delimited

PLAIN_FIELDS = ["1", "x y", "", "é ", '"p,q"', '"say ""hi"""', '""', 'p"q', "a", "b", "NULL", "\0", "Total", "(kg)"]
OTHER_FIELDS = [" x", '"p"q', '"p\nq"', '"', "p\rq", "\u3000", "\ufeffx", "1,2", "\n", '"p" ']


@pytest.mark.parametrize(("separator", "has_quotes"), [(",", True), ("\t", True), ("|", False)])
def test_random_files_give_same_rows(tmp_path, monkeypatch, separator, has_quotes):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 12)
    rng, path, plain_count = random.Random(0), tmp_path / "rows.csv", 0
    table = delimited.DelimitedTable(Source(path=path, quotes=has_quotes), 1, separator, ["a", "b"])
    for _ in range(300):
        rows = [["a", "b"], *(rng.choices(PLAIN_FIELDS * 8 + OTHER_FIELDS, k=2) for _ in range(4))]
        line_end = rng.choice(["\n", "\r\n"])
        path.write_text(line_end.join(map(separator.join, rows)) + rng.choice(["", line_end]), newline="")
        if (frame := table._read_plain_columns([0, 1, 2])) is not None:
            plain_count += 1
            assert [[*row[1:], row[0]] for row in frame.itertuples()] == list(table.iter_rows())
    assert 30 < plain_count < 270
