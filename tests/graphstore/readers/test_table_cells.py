"""The source keys that describe a table's dialect, and the normalization of its cells."""

import pytest

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.rows.ids import normalize_id
from graphstore.readers.rows.table import read_table


@pytest.fixture
def read_rows(tmp_path):
    """Return a function that writes a file, and returns the rows of its `item_id` and `columns`."""

    def read_file(content, *columns, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        source = Source.validate_values({"path": tmp_path / name} | options, "test")
        return read_table(source, ["item_id"], columns).to_numpy().tolist()

    return read_file


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("item_id,title\n1,Щит\n".encode("cp1251"), {"encoding": "cp1251"}),
        ('{"item_id": 1, "title": "Щит"}'.encode("koi8-r"), {"encoding": "koi8-r", "name": "a.json"}),
        ('{"item_id": 1, "title": "Щит"}'.encode("koi8-r"), {"encoding": "koi8-r", "name": "a.jsonl"}),
        ("Щит;1\n", {"header": ["title", "item_id"]}),
        ("1 Щит\n", {"header": ["item_id", "title"]}),
        ("1 <> Щит\n", {"header": "item_id,title", "separator": "<>"}),
        ("item_id title\n1   Щит\n", {"separator": " "}),
    ],
)
def test_source_keys_describe_the_file(read_rows, content, options):
    assert read_rows(content, "title", **options) == [["1", "Щит"]]


@pytest.mark.parametrize(
    ("content", "options", "error_pattern"),
    [
        (b"item_id\n\xe9\n", {}, "not UTF-8 text.*`encoding`"),
        ("item_id\n1\n", {"encoding": "rot13"}, "unknown text encoding 'rot13'"),
        ("1,a\n", {}, "no column `item_id`.*`header`"),
        ('item_id\ttitle\n1\t"a\n2\tb"\n', {}, "line 2: a quote is closed only on line 3.*quotes = false"),
        ("item_id\n9.78014E+12\n", {}, r"line 2: `item_id` is '9.78014E\+12', a rounded number"),
        ("item_id,title\nn/a,a\n", {}, "line 2: `item_id` is empty"),
        ("item_id,Drama\n1,2\n", {"genre_columns": ["Drama"]}, "line 2: `Drama` is '2'"),
    ],
)
def test_error_names_its_cause(read_rows, content, options, error_pattern):
    with pytest.raises(InputError, match=error_pattern):
        read_rows(content, "title", "genres", **options)


@pytest.mark.parametrize(
    ("ids", "expected_ids"),
    [
        (["7.0", "8", "007", "07.0", "a.0"], ["7", "8", "007", "07.0", "a.0"]),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"]),
        (["Zoe\N{COMBINING DIAERESIS}", "Zoë", "NA"], ["Zoë", "Zoë", "NA"]),
    ],
)
def test_ids_are_normalized(read_rows, ids, expected_ids):
    text = "item_id,user_id\n" + "".join(f"{value},{value}\n" for value in ids)
    assert read_rows(text, "user_id") == [[value, value] for value in expected_ids]


def test_single_id_is_normalized_like_a_column():
    ids = [" 7.0", "007", "1.10", "Zoe\N{COMBINING DIAERESIS}"]
    assert list(map(normalize_id, ids)) == ["7", "007", "1.10", "Zoë"]


def test_null_markers_are_empty_except_in_titles(read_rows):
    text = "item_id,title,genres,rating\n1,N/A,n/a,-\n"
    assert read_rows(text, "title", "genres", "rating") == [["1", "N/A", "", ""]]


@pytest.mark.parametrize(("last_row", "row_count"), [("Total,,12", 1), (',Grand total:,"$1,200"', 1), ("2,Total,5", 2)])
def test_final_row_of_totals_is_dropped(read_rows, last_row, row_count):
    assert len(read_rows(f"item_id,title,price\n1,Kettle,12\n{last_row}\n")) == row_count


@pytest.mark.parametrize(("first_row", "row_count"), [(",,EUR", 1), ("(no),,[kg]", 1), ("k,,", 2), ("k,,free", 2)])
def test_first_row_of_units_is_dropped(read_rows, first_row, row_count):
    assert len(read_rows(f"item_id,title,price\n{first_row}\n1,Kettle,12.50\n")) == row_count


def test_recbole_file_has_no_quoting_unless_it_is_set(read_rows):
    text = 'item_id:token\ttitle:token_seq\n1\t"Heroes"\n'
    assert read_rows(text, "title") == [["1", '"Heroes"']]
    assert read_rows(text, "title", quotes=True) == [["1", "Heroes"]]


@pytest.mark.parametrize(("cells", "expected_ids"), [("2.00\n10.00", ["2", "10"]), ("1.00\n1.01", ["1.00", "1.01"])])
def test_ids_lose_zero_decimals_only_if_all_have_them(read_rows, cells, expected_ids):
    assert [row[0] for row in read_rows(f"item_id\n{cells}\n")] == expected_ids
