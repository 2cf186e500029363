"""Reading of RDF, TSV, RecBole and ConceptNet files, and handling of their invalid lines."""

import bz2
import gzip
import random
import tarfile

import pytest
import rdflib
from rdflib.compare import isomorphic

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_text
from graphstore.ingest.check import check_sources
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.readers.triples import blocks
from graphstore.readers.triples.formats import read_triples
from graphstore.schema import Edge
from tests.graphstore.knowledge_datasets import (
    RESOURCE,
    build_knowledge_tables,
    build_zip,
    get_linked_entities,
    list_facts,
    to_ntriples,
    write_knowledge_dataset,
)

ITEMS = {"1": ("Amélie", f"{RESOURCE}Amélie")}
TRIPLE_LINE = f"<{RESOURCE}Amélie> <http://x.test/o#by> <{RESOURCE}AC/DC> .\n"
TEST_MANIFEST = rdflib.Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")


def read_rows(path, **options):
    """Return the triples of `path` and the numbers of the skipped lines."""
    block_reader = blocks.BlockReader(Source(path=path, **{"bad_share": 1} | options))
    rows = [tuple(row.values()) for table in read_triples(block_reader) for row in table.to_pylist()]
    with collect_diagnostics(Diagnostics()) as diagnostics:
        block_reader.report_skipped_lines()
    return rows, [note.line for note in diagnostics.notes]


EQUIVALENT_FILES = {
    "plain.nt": TRIPLE_LINE,
    "encoded.nt": f"# started\r\n<{RESOURCE}Am%C3%A9lie> <http://x.test/o/by> <{RESOURCE}AC/DC> .\r\n" * 2,
    "decomposed.nt": f"<{RESOURCE}Ame\\u0301lie> <http://x.test/by> <{RESOURCE}AC/DC> .\n"
    f'<{RESOURCE}a> <{RESOURCE}n> "3" .',
    "prefixes.ttl": f"\ufeff@prefix : <{RESOURCE}> .\n:Amélie :by <{RESOURCE}AC/DC> ; :year 2001 .",
    "header.tsv": f"Head\tRelation\tTail\r\n<{RESOURCE}Amélie>\tby\t{RESOURCE}AC/DC\t\r\n\r\n",
    "by-id.tsv": f"1\tby\t{RESOURCE}AC/DC\r1\tby\t{RESOURCE}AC/DC\r".encode("utf-16"),
    "columns.kg": f"tail_id:token\thead_id:token\trelation_id:token\n{RESOURCE}AC/DC\t1\tby\n",
    "two-streams.ttl.bz2": bz2.compress(b"# started\n") + bz2.compress(TRIPLE_LINE.encode()),
    "databus.nt.bzip2": bz2.compress(TRIPLE_LINE.encode()),
    "dump.nt.gz": gzip.compress(TRIPLE_LINE.encode()),
    "dump.zip": build_zip({"directory/dump.nt": TRIPLE_LINE}),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_produce_same_fact(tmp_path, name):
    tables = build_knowledge_tables(tmp_path, ITEMS, {name: EQUIVALENT_FILES[name]}, knowledge=name)
    assert list_facts(tables) == ["Amélie by AC/DC"]


def test_entity_label_uses_dataset_language(tmp_path):
    text = TRIPLE_LINE + to_ntriples('AC/DC label "A, le groupe"@fr\nAC/DC label "The band"@en-GB')
    tables = build_knowledge_tables(tmp_path, ITEMS, {"a.ttl": text}, knowledge="a.ttl")
    assert "The band" in tables.nodes["Entity"]["name"].tolist()


def test_blank_node_names_are_deterministic_and_scoped_to_file(tmp_path):
    files = {"blank.ttl": f"<{RESOURCE}Amélie> <p> [ <q> <b> ], _:x ."}
    first, second = (
        list_facts(build_knowledge_tables(tmp_path, ITEMS, files, knowledge=["blank.ttl"] * 2)) for _ in range(2)
    )
    assert first == second
    assert len(first) == 6


@pytest.mark.parametrize(
    ("predicates", "expected_predicates"),
    [(["*"], ["by"]), (["*", "type"], ["by", "type"]), (["wikiPageWikiLink"], ["wikiPageWikiLink"]), ([], [])],
)
def test_page_metadata_is_excluded_unless_listed_in_predicates(tmp_path, predicates, expected_predicates):
    text = TRIPLE_LINE + to_ntriples("Amélie a Film\nAmélie wikiPageWikiLink Paris\nAmelie redirect Amélie")
    tables = build_knowledge_tables(
        tmp_path, ITEMS, {"a.nt": text}, knowledge={"path": "a.nt", "predicates": predicates}
    )
    assert [fact.split()[1] for fact in list_facts(tables)] == expected_predicates
    assert tables.diagnostics.record_counts["knowledge"] == 4


def test_links_file_maps_items_to_entities(tmp_path):
    files = {
        "x.kg": "head_id:token\trelation_id:token\ttail_id:token\nm.a\tby\t3\n1\tby\tm.z\n3\tborn\tm.y\n",
        "x.link": "item_id:token\tentity_id:token\n1\tm.a\n2\t1\nunknown\tm.y\n",
    }
    entries = {"knowledge": {"path": "x.kg", "links": "x.link"}}
    tables = build_knowledge_tables(tmp_path, {"1": "A", "2": "B", "3": "C"}, files, **entries)
    assert get_linked_entities(tables) == {"1": "m.a", "2": "entity:1"}
    assert list_facts(tables) == ["entity:1 by m.z", "entity:3 born m.y", "m.a by entity:3"]
    changed_files = files | {"x.link": files["x.link"] + "3\tm.z\n"}
    original_hashes, changed_hashes = (
        compute_source_hashes(write_knowledge_dataset(tmp_path, {"1": "A"}, version, **entries))
        for version in (files, changed_files)
    )
    assert original_hashes != changed_hashes


INVALID_LINES = [
    f"<{RESOURCE}cut",
    f"<{RESOURCE}a> <{RESOURCE}p>",
    f"<{RESOURCE}c> .",
    f'<{RESOURCE}a> <{RESOURCE}p> "unclosed .',
    f'<{RESOURCE}a> <{RESOURCE}p> """stray" .',
    f"<{RESOURCE}a b> <{RESOURCE}p> <{RESOURCE}c> .",
    f"<{RESOURCE}a> <{RESOURCE}p> <{RESOURCE}c>",
    "\0\0\0",
    "<html>",
]
VALID_LINE_TEMPLATES = [
    f"<{RESOURCE}{{}}> <{RESOURCE}p> <{RESOURCE}o> .",
    f'<{RESOURCE}{{}}> <{RESOURCE}p> "a \\"b\\"."@en .',
    f"<{RESOURCE}{{}}>\t<{RESOURCE}p> _:b . # c",
]


@pytest.mark.parametrize("suffix", ["nt", "ttl"])
@pytest.mark.parametrize("block_size", [150, 10**6])
def test_invalid_lines_do_not_drop_valid_lines(tmp_path, monkeypatch, suffix, block_size):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", block_size)
    rng = random.Random(0)
    for _ in range(8):
        invalid_numbers = sorted(rng.sample(range(3, 60, 3), 8))
        lines = [
            rng.choice(INVALID_LINES) if number in invalid_numbers else rng.choice(VALID_LINE_TEMPLATES).format(number)
            for number in range(1, 61)
        ]
        (path := tmp_path / f"dump.{suffix}").write_text("\n".join(lines))
        rows, skipped_lines = read_rows(path)
        assert skipped_lines == invalid_numbers
        valid_numbers = [number for number in range(1, 61) if number not in invalid_numbers]
        assert sorted(int(row[0].removeprefix(RESOURCE)) for row in rows) == valid_numbers


@pytest.mark.parametrize(
    ("name", "template"), [("a.nt", f'<{RESOURCE}a> <{RESOURCE}p> "{{}}" .\n'), ("a.tsv", "1\tby\t{}\n")]
)
def test_rare_undecodable_line_is_not_skipped(tmp_path, name, template):
    (path := tmp_path / name).write_text(template.format("x") * 2000 + template.format("Café"), encoding="cp1252")
    with pytest.raises(InputError, match=r"not UTF-8.*`encoding`"):
        read_rows(path)
    assert read_rows(path, encoding="cp1252")[0][-1][2] == "Café"


@pytest.mark.parametrize("block_size", [1, 10**6])
def test_turtle_reader_skips_only_invalid_statement(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", block_size)
    (path := tmp_path / "a.ttl").write_text(
        f'PREFIX : <{RESOURCE}>\n:a :p :b ;\n  :q """One.\n\n{TRIPLE_LINE}""" .\n'
        ":c :p :d ;\n  :q nowhere:e .\n:f :p :g .\n"
    )
    rows, skipped_lines = read_rows(path)
    assert [row[2].removeprefix(RESOURCE) for row in rows] == ["b", f"One.\n\n{TRIPLE_LINE}", "g"]
    assert skipped_lines == [7, 8]


def test_invalid_lines_are_notes_up_to_bad_share_and_error_above(tmp_path, caplog):
    def write_dataset(invalid_count, **options):
        text = "1\tby\tx\n" * 95 + "1 by x\n" * invalid_count
        return write_knowledge_dataset(tmp_path, ITEMS, {"a.tsv": text}, knowledge={"path": "a.tsv"} | options)

    report = check_sources(write_dataset(5))
    assert (report["ok"], report["counts"]["bad lines"]) == (True, 5)
    assert [note["line"] for note in report["notes"]] == [96, 97, 98, 99, 100]
    assert "skipped 5 invalid lines (line 96, " in caplog.text
    (problem,) = check_sources(write_dataset(6))["problems"]
    assert (problem["line"], "6 are invalid, which is over 5%" in problem["message"]) == (96, True)
    assert check_sources(write_dataset(6, bad_share=0.1))["ok"]


def test_reading_aborts_early_if_most_lines_are_invalid(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 60_000)
    (path := tmp_path / "a.tsv").write_text("a-b-c\n" * 100_000)
    with pytest.raises(InputError, match="Of 10,001 lines read"):
        read_rows(path, bad_share=0.05)


@pytest.mark.parametrize(
    ("name", "content", "error_pattern"),
    [
        ("bad-iri.nt", TRIPLE_LINE + f"<{RESOURCE}a b> <{RESOURCE}p> <{RESOURCE}c> .\n", "line 2: not valid N-Triples"),
        ("prefix.ttl", "dbr:a dbo:p dbr:b .", "line 1: not valid Turtle"),
        ("facts.rdf", "", "unknown format 'rdf'"),
        ("no-header.kg", "a\tb\tc\n", "line 1: no column `head_id`"),
        ("cut.nt.bz2", bz2.compress(TRIPLE_LINE.encode())[:-6], "cannot be read"),
        ("cut.nt.gz", gzip.compress(TRIPLE_LINE.encode())[:-9], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_invalid_knowledge_file_is_rejected(tmp_path, name, content, error_pattern):
    with pytest.raises(InputError, match=f"{name}.*{error_pattern}"):
        build_knowledge_tables(tmp_path, ITEMS, {name: content}, knowledge=name)


def read_word_relations(tmp_path, text):
    tables = build_knowledge_tables(tmp_path, {"1": "Genre"}, {"words.csv": text}, conceptnet="words.csv")
    return tables.edges[Edge("Concept", "RELATED", "Concept")].to_numpy().tolist()


def test_conceptnet_merges_senses_and_filters_by_language(tmp_path):
    text = (
        '/a/1\t/r/IsA\t/c/en/film_noir/n\t/c/en/genre\t{"weight": 2.5}\n\n'
        '/a/2\t/r/IsA\t/c/en/film_noir/n/wn/art\t/c/en/genre/n\t{"weight": 1}\n'
        "/a/3\t/r/Synonym\t/c/en/genre\t/c/fr/genre\t{}\n"
    )
    assert read_word_relations(tmp_path, text) == [["shop:Concept:film noir", "shop:Concept:genre", "IsA", 2.5]]


@pytest.mark.parametrize("metadata", ['{"weight": NaN}', '{"weight": null}', "[]", "1.0,", "{}\t"])
def test_conceptnet_rejects_invalid_weight(tmp_path, metadata):
    with pytest.raises(InputError, match="line 1: not a ConceptNet assertion"):
        read_word_relations(tmp_path, f"/a/1\t/r/IsA\t/c/en/a\t/c/en/b\t{metadata}")


def test_official_conceptnet_sample_has_no_invalid_lines(tmp_path, real_data):
    tables = build_knowledge_tables(
        tmp_path, {"1": "Test"}, conceptnet=str(real_data / "conceptnet" / "official-sample.csv")
    )
    assert tables.diagnostics.counts["bad lines"] == 0
    assert {"test", "breeze"} <= set(tables.nodes["Concept"]["id"])


def parse_with_rdflib(text):
    """Parse N-Triples with rdflib, dropping datatypes as the readers do."""
    graph = rdflib.Graph()
    for head, predicate, tail in rdflib.Graph().parse(data=text, format="nt"):
        is_literal = isinstance(tail, rdflib.Literal)
        graph.add((head, predicate, rdflib.Literal(str(tail), (tail.language or "").lower()) if is_literal else tail))
    return graph


def build_graph(rows):
    def build_node(name):
        return rdflib.BNode(name.encode().hex()) if name.startswith("_:") else rdflib.URIRef(name)

    graph = rdflib.Graph()
    for head, predicate, tail, language in rows:
        graph.add(
            (
                build_node(head),
                build_node(predicate),
                build_node(tail) if language is None else rdflib.Literal(tail, language),
            )
        )
    return graph


@pytest.fixture
def disable_literal_normalization(monkeypatch):
    monkeypatch.setattr(rdflib, "NORMALIZE_LITERALS", False)


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [
        ("mappingbased_objects_en.ttl.bz2", 582),
        ("labels_en.ttl.bz2", 98),
        ("redirects_en.nt", 68),
        ("instancetype_en_3.4.nt", 110),
        ("instance-types_lang_ga.ttl", 1499),
        ("mappingbased-objects_lang_hy.ttl", 781),
    ],
)
def test_dbpedia_excerpts_match_rdflib(real_data, disable_literal_normalization, name, expected_count):
    rows, skipped_lines = read_rows(real_data / "rdf" / name)
    assert (len(rows), skipped_lines) == (expected_count, [])
    with open_text(real_data / "rdf" / name) as file:
        assert set(build_graph(rows)) == set(parse_with_rdflib(file.read()))


@pytest.mark.parametrize(
    ("suite", "expected_counts"),
    [
        ("rdf-n-triples", {"Positive": 41, "Negative": 29}),
        ("rdf-turtle", {"Eval": 145, "Positive": 74, "Negative": 94}),
    ],
)
def test_readers_pass_w3c_test_suite(real_data, tmp_path, disable_literal_normalization, suite, expected_counts):
    with tarfile.open(real_data / "rdf" / "w3c-ntriples-turtle.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    base_iri, suite_directory = f"https://w3c.github.io/rdf-tests/rdf/rdf11/{suite}/", tmp_path / suite
    suite_manifest = rdflib.Graph().parse(suite_directory / "manifest.ttl", publicID=base_iri)
    pass_counts, failed_files = dict.fromkeys(expected_counts, 0), []
    for test, action in suite_manifest.subject_objects(TEST_MANIFEST.action):
        kind = next(
            kind for kind in ("Negative", "Positive", "Eval") if kind in suite_manifest.value(test, rdflib.RDF.type)
        )
        path = suite_directory / action.removeprefix(base_iri)
        if kind == "Eval":
            path.write_bytes(f"@base <{action}> .\n".encode() + path.read_bytes())
        rows, skipped_lines = read_rows(path)
        is_correct = bool(skipped_lines) == (kind == "Negative")
        if kind == "Eval":
            expected_ntriples = (
                suite_directory / suite_manifest.value(test, TEST_MANIFEST.result).removeprefix(base_iri)
            ).read_bytes()
            is_correct &= isomorphic(build_graph(rows), parse_with_rdflib(expected_ntriples))
        pass_counts[kind] += is_correct
        failed_files += [] if is_correct else [path.name]
    assert (failed_files, pass_counts) == ([], expected_counts)
