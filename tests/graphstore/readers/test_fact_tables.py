"""Tables of facts with any header, separator and quoting."""

import json

import pytest

from graphstore.discovery.file_types import inspect_file
from graphstore.errors import InputError
from graphstore.linking.links import read_links
from graphstore.manifest.source import Source
from graphstore.readers.triples import blocks
from graphstore.readers.triples.delimited_layout import has_fact_rows
from tests.graphstore.knowledge_datasets import build_knowledge_tables, list_facts
from tests.graphstore.readers.test_triples import read_rows

EXPECTED_TRIPLES = [("1", "brand", "Alder, Inc."), ("2", "brand", 'The "Oak" Co')]
EQUIVALENT_FILES = {
    "reordered.tsv": 'relation\thead\ttail\nbrand\t1\tAlder, Inc.\nbrand\t2\tThe "Oak" Co\n',
    "quoted.tsv": '"Object"\t"Subject"\t"Predicate"\n"Alder, Inc."\t1\t"brand"\n"The ""Oak"" Co"\t2\tbrand\n',
    "plain.csv": 'head,relation,tail\n1,brand,"Alder, Inc."\n2,brand,"The ""Oak"" Co"\n',
    "headerless.csv": '1,brand,"Alder, Inc."\n2,brand,"The ""Oak"" Co"\n',
    "spreadsheet.csv": "\ufeffFacts, April\r\n\r\nHead ID;Relation Type;Tail Name;Note;\r\n1;brand;Alder, Inc.;;\r\n"
    ';;;;\r\nHead ID;Relation Type;Tail Name;Note;\r\n2; brand ;"The ""Oak"" Co";"two\r\nlines";\r\n',
    "indexed.csv": ',source,target,type\n0,1,"Alder, Inc.",brand\n1,2,"The ""Oak"" Co",brand\n',
    "attributes.txt": 'attribute|value|item_id\nbrand|Alder, Inc.|1\nbrand|The "Oak" Co|2\n',
    "facts.csv": 'item_id,name,value\n1,brand,"Alder, Inc."\n2,brand,"The ""Oak"" Co"\n',
    "empty value.csv": 'head,relation,tail\n1,brand,"Alder, Inc."\n1,size,\n2,brand,"The ""Oak"" Co"\n',
    "partial.csv": 'predicate,Artikel,Wert\nbrand,1,"Alder, Inc."\nbrand,2,"The ""Oak"" Co"\n',
    "commas.kg": 'head_id:token,relation_id:token,tail_id:token\n1,brand,"Alder, Inc."\n2,brand,The "Oak" Co\n',
    "records.jsonl": "\n".join(json.dumps({"o": o, "p": p, "s": int(s)}) for s, p, o in EXPECTED_TRIPLES),
}


def read_text_rows(path, text, **options):
    """Return the sorted triples of a file with `text`, and the numbers of the skipped lines."""
    path.write_text(text, encoding=options.get("encoding", "utf-8"), newline="")
    rows, skipped_lines = read_rows(path, **options)
    return sorted(row[:3] for row in rows), skipped_lines


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_tables_are_detected_and_read(tmp_path, name):
    assert read_text_rows(tmp_path / name, EQUIVALENT_FILES[name]) == (EXPECTED_TRIPLES, [])
    assert [source.role for source in inspect_file(tmp_path / name).sources] == ["knowledge"]


def test_header_applies_to_later_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 1)
    assert read_text_rows(tmp_path / "a.csv", EQUIVALENT_FILES["indexed.csv"]) == (EXPECTED_TRIPLES, [])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("b;a;c\nmarque;1;Été\n", {"columns": {"head": "a", "relation": "b", "tail": "c"}}),
        ("marque~1~Été\n", {"header": "relation,head,tail", "separator": "~"}),
        ("1,marque,Été\n", {"encoding": "cp1252"}),
    ],
)
def test_source_options_describe_other_tables(tmp_path, text, options):
    assert read_text_rows(tmp_path / "a.csv", text, **options) == ([("1", "marque", "Été")], [])


def test_numbered_triples_are_split_at_spaces(tmp_path):
    assert read_text_rows(tmp_path / "kg.txt", "0 0 6\n3  1 7 \n") == ([("0", "0", "6"), ("3", "1", "7")], [])


def test_unbalanced_quotes_in_tsv_are_text(tmp_path):
    triples = [("1", "size", '"7 inch'), ("2", "size", '12"'), ("3", "by", '"Weird Al" Yankovic')]
    assert read_text_rows(tmp_path / "a.tsv", "".join("\t".join(row) + "\n" for row in triples)) == (triples, [])


def test_first_fact_is_not_taken_for_header(tmp_path):
    triples = [("Alien", "property", "scary"), ("Heat", "property", "long")]
    assert read_text_rows(tmp_path / "a.csv", "\n".join(map(",".join, triples))) == (triples, [])


def test_invalid_csv_lines_are_skipped(tmp_path):
    text = 'head,relation,tail\n1,"by,x"\n2,by,a,b\n3,,z\n4,by,y\n'
    assert read_text_rows(tmp_path / "a.csv", text) == ([("4", "by", "y")], [2, 3, 4])


def test_null_marker_is_not_a_tail(tmp_path):
    assert read_text_rows(tmp_path / "a.csv", "1,by,NULL\n2,by,N/A\n3,by,NA\n") == ([("3", "by", "NA")], [])


def test_unmatched_column_mapping_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no header has the columns a, b, c"):
        read_text_rows(tmp_path / "a.csv", "x,y,z\n", columns={"head": "a", "relation": "b", "tail": "c"})


@pytest.mark.parametrize(
    "text",
    [
        "id,country,city\n1,France,Paris\n2,France,Lyon\n",
        "sku,type,price\n1,tent,5\n2,tent,7\n",
        "u1,B001,5\nu2,B001,4\n",
        "u1,tent,5\nu2,tent,4\n",
        "Exported on 3 May, by Ann, for Bob\n",
        "1\t2\t5\n2\t2\t4\n",
        "Read this first\nand this second\n",
        "",
    ],
)
def test_other_tables_are_not_facts(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert not has_fact_rows(Source(path=tmp_path / "a.csv"))


def test_float_suffix_is_removed_only_from_item_ids(tmp_path):
    tables = build_knowledge_tables(tmp_path, {"1": "Cable"}, {"a.csv": "1.0,usb,2.0\n"}, knowledge="a.csv")
    assert list_facts(tables) == ["item:1 usb 2.0"]


def test_angle_bracket_of_value_is_kept(tmp_path):
    tables = build_knowledge_tables(tmp_path, {"1": "Tent"}, {"a.csv": "1,weight,<5 kg\n"}, knowledge="a.csv")
    assert list_facts(tables) == ["item:1 weight <5 kg"]


@pytest.mark.parametrize(
    "text",
    [
        'Links\n"entity_id"\t"item_id"\n"m.a"\t"1"\n',
        "item_id:token,entity_id:token\n1.0,m.a\n,\n",
        '1\t"Weird, Al\tm.a\n',
    ],
)
def test_links_file_may_have_other_separators_and_quotes(tmp_path, text):
    (tmp_path / "a.link").write_text(text)
    assert read_links(Source(path=tmp_path / "a.link")) == [("1", "m.a")]
