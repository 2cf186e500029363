"""Downloads of sources with a `url`, and of the built-in datasets in their publishers' file layouts."""

import bz2
import gzip
import hashlib
import json
import logging
import random
import traceback
from pathlib import Path

import pytest

from flows.jobs.inputs import has_dialogues, load_validated_manifest
from graphstore import steps
from graphstore.errors import InputError
from graphstore.filesystem.cache import get_cache_directory
from graphstore.ingest.check import check_sources
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import load_manifest
from graphstore.remote import fetch
from graphstore.snapshot import Snapshot
from graphstore.tables import build_tables
from graphstore.workspace import Workspace
from tests.graphstore.knowledge_datasets import (
    RESOURCE,
    build_knowledge_tables,
    build_zip,
    get_linked_entities,
    list_facts,
    to_ntriples,
    write_knowledge_dataset,
)
from tests.graphstore.loopback_server import LOGIN_PAGE

SECRET = "not-a-real-token"
FACTS_TSV = b"1\tby\tAnn\n"
LARGE_FACTS_GZIP = gzip.compress(
    FACTS_TSV + b"x\tfills\t" + random.Random(0).randbytes(600_000).hex().encode() + b"\n", 1
)


@pytest.fixture
def serve_source(tmp_path, server):
    """Return a function that serves a knowledge file and returns a manifest with its URL."""

    def serve_file(content=FACTS_TSV, name="facts.tsv", **options):
        server.files[f"/{name}"] = content
        return write_knowledge_dataset(tmp_path, {"1": "A"}, knowledge={"url": f"{server.url}/{name}"} | options)

    return serve_file


def fetch_facts(manifest):
    """Update the cached sources, and return their facts."""
    compute_source_hashes(manifest)
    return list_facts(build_tables(manifest))


def list_cached_files():
    return [path.name for path in get_cache_directory().rglob("[!.]*") if path.is_file()]


def test_file_is_downloaded_again_only_after_change(serve_source, server):
    manifest = serve_source()
    initial_hashes = compute_source_hashes(manifest)
    assert (fetch_facts(manifest), compute_source_hashes(manifest)) == (["item:1 by Ann"], initial_hashes)
    assert [status for status, _ in server.responses] == [200, 304, 304]
    serve_source(b"1\tby\tBob\n")
    assert compute_source_hashes(manifest) != initial_hashes
    assert fetch_facts(manifest) == ["item:1 by Bob"]


@pytest.mark.parametrize(("server_time", "expected_statuses"), [("00:00:00", [200, 200]), ("00:01:00", [200, 304])])
def test_last_modified_is_used_only_if_older_than_timestamp_resolution(
    serve_source, server, server_time, expected_statuses
):
    server.dates = f"Mon, 01 Jan 2024 {server_time} GMT", "Mon, 01 Jan 2024 00:00:00 GMT"
    manifest, inodes = serve_source(), set()
    for _ in expected_statuses:
        compute_source_hashes(manifest)
        inodes.add(next(manifest.iter_sources("knowledge")).path.stat().st_ino)
    assert [status for status, _ in server.responses] == expected_statuses
    assert len(inodes) == 1, "identical content must not replace the cached file"


@pytest.mark.parametrize(
    "option", [{"refresh": "never"}, {"refresh": 60}, {"sha256": hashlib.sha256(FACTS_TSV).hexdigest()}]
)
def test_fresh_or_pinned_copy_is_not_revalidated(serve_source, server, option):
    assert compute_source_hashes(serve_source(**option)) == compute_source_hashes(serve_source(b"other", **option))
    assert len(server.responses) == 1


def test_slow_unversioned_download_is_reused_within_process(serve_source, server, monkeypatch):
    monkeypatch.setattr(fetch, "_SLOW_FETCH_SECONDS", 0)
    monkeypatch.setattr(fetch, "_FRESHNESS_FACTOR", 10**6)
    manifest, server.faults = serve_source(), [FACTS_TSV]  # this response has no ETag, so each check needs a download
    assert compute_source_hashes(manifest) == compute_source_hashes(serve_source(b"1\tby\tBob\n"))
    monkeypatch.setattr(fetch, "_PROCESS_ID", "another")
    assert fetch_facts(manifest) == ["item:1 by Bob"]


def test_interrupted_download_resumes(serve_source, server, caplog, monkeypatch):
    monkeypatch.setattr("graphstore.remote.download._PROGRESS_INTERVAL_SECONDS", 0)
    caplog.set_level(logging.INFO)
    server.faults = ["truncate", 503, "truncate", "disconnect", "truncate"]
    assert fetch_facts(serve_source(LARGE_FACTS_GZIP, "facts.tsv.gz")) == ["item:1 by Ann"]
    assert [status for status, _ in server.responses] == [200, 503, 206, 206, 206]
    assert server.responses[-1][1] < len(LARGE_FACTS_GZIP) / 2
    assert "facts.tsv.gz: 0.3 of 0.7 MB" in caplog.text


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        (LOGIN_PAGE, "an HTML page"),
        (b'{"error": "quota"}', "truncated or invalid .gz file"),
        (b"", "an empty file"),
        ("truncate without length", "truncated or invalid .gz file"),
        ("disconnect", "did not respond"),
        (503, "HTTP 503"),
        (403, "HTTP 403"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failed_download_reports_cause_and_leaves_cache_empty(serve_source, server, fault, expected_error):
    manifest, server.faults = serve_source(LARGE_FACTS_GZIP, "facts.tsv.gz", refresh="never"), [fault] * 3
    with pytest.raises(InputError, match=rf"/facts\.tsv\.gz: .*{expected_error}.*save it as"):
        compute_source_hashes(manifest)
    assert list_cached_files() == []
    server.faults = []
    assert fetch_facts(manifest) == ["item:1 by Ann"]


def test_manually_saved_file_is_used(serve_source, server):
    manifest, server.faults = serve_source(refresh="never"), [403]
    with pytest.raises(InputError) as caught:
        compute_source_hashes(manifest)
    Path(str(caught.value).rpartition("save it as ")[2].rstrip(".")).write_text("1\tby\tHand\n")
    assert fetch_facts(manifest) == ["item:1 by Hand"]


def test_checksum_mismatch_is_rejected(serve_source):
    with pytest.raises(InputError, match=f"its SHA-256 is {hashlib.sha256(FACTS_TSV).hexdigest()}"):
        compute_source_hashes(serve_source(sha256="0" * 64))
    assert list_cached_files() == []


def test_cached_copy_survives_failed_update_and_is_used_offline(serve_source, server, caplog):
    manifest = serve_source()
    initial_hashes = compute_source_hashes(manifest)
    serve_source(b"1\tby\tBob\n")
    for faults in ([LOGIN_PAGE] * 4, ["truncate"] + ["disconnect"] * 3, [404]):
        server.faults = faults
        with pytest.raises(InputError):
            compute_source_hashes(manifest)
    server.faults = ["disconnect"]
    assert compute_source_hashes(manifest) == initial_hashes
    assert "did not respond. Using the cached copy from" in caplog.text
    assert fetch_facts(manifest) == ["item:1 by Bob"]


def test_missing_optional_file_is_skipped(serve_source):
    assert fetch_facts(serve_source(None, optional=True)) == []
    assert fetch_facts(serve_source(optional=True)) == ["item:1 by Ann"]


def test_credentials_are_sent_but_never_logged_or_stored(tmp_path, server, caplog):
    caplog.set_level(logging.INFO)
    server.files["/facts.tsv"], server.faults = FACTS_TSV, ["disconnect", "truncate", 403]
    url = server.url.replace("//", f"//ann:{SECRET}@") + f"/facts.tsv?token={SECRET}"
    manifest = write_knowledge_dataset(tmp_path, {"1": "A"}, knowledge=url)
    with pytest.raises(InputError) as caught:
        compute_source_hashes(manifest)
    outputs = [*traceback.format_exception(caught.value), compute_source_hashes(manifest), repr(manifest), caplog.text]
    outputs += [f"{path} {path.is_file() and path.read_text()}" for path in get_cache_directory().rglob("*")]
    assert SECRET not in "".join(outputs)
    assert server.request_headers[-1]["Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("entry", "expected_error"),
    [
        ({"url": f"ftp://ann:{SECRET}@127.0.0.1/a.nt"}, "has to be an http"),
        ({"url": f"http://ann:{SECRET}/x@127.0.0.1/a.nt"}, "percent-encoded"),
        ({"path": f"http://ann:{SECRET}@127.0.0.1/a.nt"}, "as `url`"),
        ({"path": "a.nt", "member": "b.nt"}, "for a .zip"),
        ({"path": "a.nt", "format": "sparql"}, "needs its endpoint"),
    ],
)
def test_invalid_source_entry_is_rejected_without_exposing_credentials(tmp_path, entry, expected_error):
    with pytest.raises(InputError, match=expected_error) as caught:
        write_knowledge_dataset(tmp_path, {"1": "A"}, knowledge=entry)
    assert SECRET not in str(caught.value)


def test_member_is_extracted_again_when_local_archive_changes(tmp_path, server):
    def read_member(member, text):
        files = {"all.zip": build_zip({"data/a.tsv": text, "readme": ""})}
        return list_facts(
            build_knowledge_tables(tmp_path, {"1": "A"}, files, knowledge={"path": "all.zip", "member": member})
        )

    assert [read_member("a.tsv", f"1\tby\t{name}") for name in ("Ann", "Bob")] == [["item:1 by Ann"], ["item:1 by Bob"]]
    with pytest.raises(InputError, match=r"contains 2 files \(data/a.tsv, readme\)"):
        read_member("b.tsv", "")


def format_redial_dialogues(*dialogue_ids):
    messages = [
        {"senderWorkerId": 1, "text": "I loved @7, it was scary"},
        {"senderWorkerId": 2, "text": "Then try @8"},
    ]
    record = {"initiatorWorkerId": 1, "respondentWorkerId": 2, "messages": messages}
    return "".join(json.dumps(record | {"conversationId": str(dialogue_id)}) + "\n" for dialogue_id in dialogue_ids)


ABSTRACTS_PATH = "/downloads.dbpedia.org/repo/dbpedia/text/short-abstracts/2022.09.01/short-abstracts_lang=en.ttl.bz2"


@pytest.fixture
def mirror_server(server):
    """Return the server with minimal versions of the files that the built-in datasets download."""

    def build_dbpedia_file(text):
        return bz2.compress(f"# started 2022-12-01\n{to_ntriples(text)}".encode())

    pairs = "".join(f"{user}\t{artist}\t9\r\n" for user in range(5) for artist in range(1, 6))
    format_dbpedia_path = "/downloads.dbpedia.org/repo/dbpedia/{0}/{1}/2022.12.01/{1}_lang=en{2}.ttl.bz2".format
    server.files = {
        "/github.com/ReDialData/website/raw/data/redial_dataset.zip": build_zip(
            {
                "movies_with_mentions.csv": "movieId,movieName,nbMentions\n7,Carrie  (1976),1\n8,Se7en (1995),2\n",
                "train_data.jsonl": format_redial_dialogues(1, 2, 3),
                "test_data.jsonl": format_redial_dialogues(4),
            }
        ),
        "/files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip": build_zip(
            {
                "artists.dat": "id\tname\turl\tpictureURL\n"
                + "".join(f'{artist}\t"Band {artist}\tu\tp\n' for artist in range(1, 6)),
                "user_artists.dat": f"userID\tartistID\tweight\r\n{pairs}",
                "readme.txt": "",
            }
        ),
        "/raw.githubusercontent.com/sisinflab/LODrecsys-datasets/master/LastFM/MappingLastfm2DBpedia-1.2.tsv": (
            f"1\tBand 1\t{RESOURCE}Bj%C3%B6rk\n2\tBand 2\t{RESOURCE}Old_Name\n".encode()
        ),
        format_dbpedia_path("mappings", "mappingbased-objects", ""): build_dbpedia_file("""
            Carrie_(1976_film) director Brian_De_Palma
            Carrie_(novel) author Stephen_King
            Seven_(film) director David_Fincher
            Björk genre Pop
            New_Name genre Rock
        """),
        format_dbpedia_path("mappings", "instance-types", "_specific"): build_dbpedia_file(
            "Seven_(film) a Film\nCarrie_(novel) a Book"
        ),
        format_dbpedia_path("generic", "redirects", ""): build_dbpedia_file(
            "Se7en redirect Seven_(film)\nOld_Name redirect New_Name"
        ),
        ABSTRACTS_PATH: build_dbpedia_file(r"""
            Seven_(film) comment "Seven (stylized as \"Se7en\") is a scary film."@en
            New_Name comment "New Name is a band."@en
        """),
        format_dbpedia_path("generic", "categories", "_articles"): build_dbpedia_file("""
            Seven_(film) category Category:1995_films
            Björk category Category:Icelandic_singers
            Björk category Category:Living_people
        """),
        "/s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz": gzip.compress(
            b"/a/1\t/r/RelatedTo\t/c/en/scary/a\t/c/en/fear\t{}\n/a/2\t/r/IsA\t/c/en/oak\t/c/en/tree\t{}\n"
        ),
    }
    return server


def test_redial_builds_from_published_files(mirror_server):
    manifest, workspace = load_manifest("redial"), Workspace.at()
    steps.ingest(workspace, manifest)
    graph = Snapshot.load(steps.export(workspace, manifest)).graph
    names = [iri.removeprefix(RESOURCE) for iri in graph.entity_ids]
    assert names == ["Brian_De_Palma", "Carrie_(1976_film)", "Category:1995_films", "David_Fincher", "Seven_(film)"]
    assert build_tables(manifest).nodes["Item"]["description"].tolist() == [
        "",
        'Seven (stylized as "Se7en") is a scary film.\n1995 films',
    ]
    assert graph.concepts == ["fear", "scary"]
    assert len(mirror_server.responses) == 7, "each file is downloaded once"


def test_lastfm_builds_from_published_files(mirror_server):
    tables = build_tables(load_manifest("lastfm"))
    assert get_linked_entities(tables) == {"1": "Björk", "2": "New_Name"}
    assert list_facts(tables) == ["Björk genre Pop", "Björk subject Category:Icelandic_singers", "New_Name genre Rock"]
    assert tables.nodes["Item"]["description"].tolist()[:3] == ["Icelandic singers", "New Name is a band.", ""]


def test_missing_abstracts_dump_is_reported_and_skipped(mirror_server, caplog):
    del mirror_server.files[ABSTRACTS_PATH]
    assert build_tables(load_manifest("lastfm")).nodes["Item"]["description"].tolist()[:2] == ["Icelandic singers", ""]
    assert f"{ABSTRACTS_PATH}: the server responded with HTTP 404. Continuing without" in caplog.text


def test_check_and_explicit_data_directory_start_no_download(mirror_server, tmp_path):
    manifest = load_validated_manifest("redial", None)
    assert has_dialogues(manifest)
    assert "not downloaded yet" in check_sources(manifest)["problems"][0]["message"]
    with pytest.raises(InputError, match=r"artists\.dat: no such file"):
        compute_source_hashes(load_manifest("lastfm", tmp_path))
    assert mirror_server.request_headers == []
