"""Source discovery by `tailgraph init` and validation by `tailgraph check`, on user-supplied files."""

import json

import pytest
from typer.testing import CliRunner

from graphstore.discovery import scan_directory
from graphstore.errors import InputError
from graphstore.ingest.check import check_sources
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables
from tailgraph.cli import app
from tests.graphstore.inferred_tables import build_inferred_tables, get_edge_endpoints, get_sorted_rows


def test_spreadsheet_exports_produce_same_tables_as_clean_files(write_directory):
    conversation = [{"role": "user", "text": 'I liked Alien; "a lot"'}, {"role": "assistant", "text": "Try The Thing"}]
    clean_files = {
        "items.csv": "item_id,title,genres\n007,Alien (1979),horror|space\nNA,The Thing (1982),horror\n",
        "interactions.csv": "user_id,item_id,rating,timestamp\nann,007,4.5,1586736000\nbob,NA,3,1585872000\n",
        "reviews.jsonl": '{"item_id": "007", "text": "Scary"}',
        "dialogues.jsonl": "".join(
            json.dumps({"id": dialogue_id, "user_id": user_id, "messages": messages}) + "\n"
            for dialogue_id, user_id, messages in [("c1", "ann", conversation), ("c2", "bob", conversation[:1])]
        ),
    }
    exported_files = {
        "Products.CSV": "\ufeffCatalogue, April\r\n\r\nSKU;Product Name;Year;Category\r\n"
        "007;Alien;1979;Horror, Space\r\n;;;\r\nNA;The Thing (1982);1982;Horror\r\n",
        "customers.csv": "id,name\nann,Ann\nbob,Bob\n",
        "orders/april.csv": "Customer ID;SKU;Stars;Date\nann;007;4,5;13.04.2020\n",
        "orders/early.csv": "Customer ID;SKU;Stars;Date\nbob;NA;3;2020-04-03\n",
        "wishes.csv": "Customer ID,SKU,note\nann,NA,maybe\n",
        "opinions.csv": "SKU,Customer ID,Review\n007,bob,Scary\n",
        'chat "log".csv': "Conversation ID,Sender,Message,Customer ID\n"
        'c1,Customer,"I liked Alien; ""a lot""",ann\nc2,Customer,"I liked Alien; ""a lot""",bob\n'
        "c1,Agent,Try The Thing,agent-7\n",
        "stock.xlsx": "",
        ".hidden/items.csv": "item_id,title\n1,Other\n",
    }
    directory = write_directory(exported_files, "a/My Shöp")
    assert get_sorted_rows(build_inferred_tables(directory)) == get_sorted_rows(
        build_inferred_tables(write_directory(clean_files))
    )
    assert load_manifest(directory).name == "My-Shop"
    assert scan_directory(directory).skipped_files.keys() == {"customers.csv", "wishes.csv", "stock.xlsx"}


RECBOLE_FILES = {
    "ml.inter": "user_id:token\tfilm_id:token\trating:float\n1\t1\t3\n1\t2\t4\n2\t3\t5\n2\t9\t1\n",
    "ml.item": "film_id:token\tmovie_title:token_seq\trelease_year:token\tclass:token_seq\n"
    "1\tToy Story\t1995\tAnimation Children's\n2\tHeat (1995)\tV\tCrime\n3\t\t\t\n",
    "ml.kg": "head_id:token\trelation_id:token\ttail_id:token\nm.a\tfilm.actor\t2\nm.b\tfilm.actor\t2\n",
    "ml.link": "item_id:token\tentity_id:token\n1\tm.a\n3\tm.b\n",
    "ml.user": "user_id:token\tage:token\n1\t24\n",
}


def test_init_detects_recbole_atomic_files(write_directory):
    tables = build_inferred_tables(write_directory(RECBOLE_FILES))
    assert tables.nodes["Item"]["name"].tolist() == ["Toy Story (1995)", "Heat (1995)", "3"]
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == {("1", "1"), ("1", "2"), ("2", "3")}
    entity_by_item = dict(get_edge_endpoints(tables, "Item", "SAME_AS", "Entity"))
    facts = get_edge_endpoints(tables, "Entity", "RELATED", "Entity")
    assert {tail for head, tail in facts if head == entity_by_item["1"]} == {
        "genre:animation",
        "genre:children's",
        "entity:2",
    }
    assert (entity_by_item["3"], "entity:2") in facts and entity_by_item["2"] != "entity:2"


def test_recbole_files_need_no_column_mapping(write_directory):
    manifest_text = 'name = "ml"\nitems = "ml.item"\ninteractions = { path = "ml.inter", unknown_items = "skip" }'
    tables = build_tables(load_manifest(write_directory(RECBOLE_FILES | {"dataset.toml": manifest_text})))
    assert tables.nodes["Item"]["name"][0] == "Toy Story (1995)"
    assert tables.edges[Edge("User", "INTERACTED", "Item")]["weight"].sum() == 12


def test_items_are_derived_from_interactions_without_catalogue(write_directory):
    tables = build_inferred_tables(write_directory({"ml.inter": RECBOLE_FILES["ml.inter"]}))
    assert tables.nodes["Item"]["name"].tolist() == ["1", "2", "3", "9"]


def test_init_reports_missing_role_and_preserves_existing_manifest(write_directory):
    directory = write_directory({"items.csv": "item_id,title\n1,Alien\n", "sales.csv": "alpha,beta\nann,1\n"})
    with pytest.raises(
        InputError, match=r"no file of interactions.*sales\.csv: the columns match no source role: alpha, beta"
    ):
        scan_directory(directory)
    write_directory({"sales.csv": "user,item\nann,1\n", "dataset.toml": "existing"})
    assert "--force" in str(CliRunner().invoke(app, ["init", str(directory)]).exception)
    assert (directory / "dataset.toml").read_text() == "existing"
    output = json.loads(CliRunner().invoke(app, ["init", str(directory), "--force", "--json"]).stdout)
    assert check_sources(load_manifest(output["manifest"]))["counts"]["interactions"] == 1


def test_check_reports_counts_without_writing_files(write_dataset, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = write_dataset(shop).base_directory
    paths_before = set(tmp_path.rglob("*"))
    report = json.loads(CliRunner().invoke(app, ["check", str(directory), "--json"]).stdout)
    assert set(tmp_path.rglob("*")) == paths_before
    assert report["ok"] and not report["problems"]
    assert report["counts"].items() >= {"items": 4, "interactions": 4, "dialogues": 4, "users": 3}.items()
    expected_rates = {"items with facts": 0.75, "items with reviews": 0.5, "messages that name an item": 0.625}
    assert report["link_rates"].items() >= expected_rates.items()


def test_check_reports_all_errors_in_all_files(write_dataset, shop):
    shop["items"] += '3,Heat,,,\n,Nameless,,,\n5,Me, Myself,,,x\n6,"Big" Fish,,,\n7,Brazil,,,\n'
    shop["interactions"] += "ann,9,1,1\n\nbob,7,good,1\nbob,3,0,soon\nbob,8,1,1\n"
    dialogue_lines = [*map(json.dumps, shop["dialogues"]), "{", '{"id": "d5", "messages": [{"role": "cat"}]}']
    shop["dialogues"] = "\n".join(
        [
            *dialogue_lines,
            dialogue_lines[0],
            '{"id": 6, "split": "test", "messages": [{"role": "user", "text": "", "items": [9]}]}',
        ]
    )
    shop["reviews"] = [{"item_id": "3", "opinion": "Good"}]
    manifest = write_dataset(shop)
    report = check_sources(manifest)
    locations = [
        (problem["file"].removeprefix(f"{manifest.base_directory}/"), problem["line"]) for problem in report["problems"]
    ]
    assert locations == [
        *[("dialogues.jsonl", line) for line in (5, 6, 7, 8)],
        *[("interactions.csv", line) for line in (6, 8, 9, 10)],
        *[("items.csv", line) for line in (6, 7, 8, 9)],
        ("reviews.jsonl", None),
    ]
    assert report["counts"]["items"] == 5 and not report["ok"]
    assert any("0 is the lowest rating" in note["message"] for note in report["notes"])
    result = CliRunner().invoke(app, ["check", str(manifest.base_directory)])
    assert "has 13 problems" in str(result.exception)
    assert "interactions.csv, line 8: the rating 'good' is not a number" in result.stdout


@pytest.mark.parametrize("role", ["items", "dialogues", "interactions", "reviews", "knowledge", "conceptnet"])
@pytest.mark.parametrize("core", [0, 1])
def test_check_reports_unparsable_file_without_crashing(write_dataset, shop, role, core):
    if core and role != "dialogues":
        del shop["dialogues"]
    manifest = write_dataset(shop | {role: "<html>\n" * 200}, overrides={"split.core": core})
    report, (source,) = check_sources(manifest), manifest.iter_sources(role)
    assert not report["ok"]
    assert any(str(source.path) in problem["file"] + problem["message"] for problem in report["problems"])
