"""Discovery and reading of exports from shop and help desk software."""

import json

import pytest

from graphstore.discovery import scan_directory
from graphstore.errors import InputError
from graphstore.ingest.check import check_sources
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables
from tests.graphstore.inferred_tables import build_inferred_tables, get_edge_endpoints, get_sorted_rows

DIALOGUES = {
    "c1": ("7", "I love my Trail Jacket & boots", "Try the Ridge Tent"),
    "c2": ("8", "Is the Ridge Tent light?", "Yes"),
}
CLEAN_FILES = {
    "items.csv": "item_id,title,genres,description\n1,Trail Jacket,Clothing|Jackets,Light & dry\n2,Ridge Tent,Tents,\n",
    "interactions.csv": "user_id,item_id,timestamp\n7,1,2024-03-14\n7,2,2024-03-14\norder:52,2,2024-03-15\n",
    "dialogues.jsonl": "\n".join(
        json.dumps(
            {
                "id": dialogue_id,
                "user_id": user_id,
                "messages": [{"role": "user", "text": user_text}, {"role": "bot", "text": assistant_text}],
            }
        )
        for dialogue_id, (user_id, user_text, assistant_text) in DIALOGUES.items()
    ),
}
# Products have one row per variant or image. Only the first line of an order has its customer and date.
# Messages are listed newest first, with timestamps of one-minute resolution.
SPREADSHEET_EXPORT = {
    "products_export.csv": "Handle,Title,Body (HTML),Product Category,Variant SKU\n"
    '1,Trail Jacket,"<p class=""a"">Light &amp; dry</p>",Clothing > Jackets,TJ-10-S\n1,,,,TJ-10-M\n1,,,,\n'
    "2,Ridge Tent,,Tents,'0042\n",
    "orders_export.csv": "Name,Email,Created at,Lineitem name,Lineitem sku,Weight\n"
    "51,7,2024-03-13 19:00:00 -0500,Trail Jacket - M,TJ-10-M,0\n51,,,Ridge Tent,0042,900\n51,,,Gift wrap,,0\n"
    "52,,2024-03-15,Ridge Tent,0042,900\n52,,,Old Stove,ST-99,0\n",
    "transcripts.csv": "Chat ID,Sent At,Sender,Sender Type,Customer Email,Message\n"
    "c2,03/14/2024 1:05 PM,Maria,Operator,maria,Yes\n"
    "c2,03/14/2024 1:05 PM,Bo,Visitor 12,8,Is the Ridge Tent light?\n"
    "c1,03/14/2024 9:01 AM,Maria,Agent (Maria),maria,Try the\xa0Ridge Tent\n"
    "c1,03/14/2024 9:00 AM,,System,,Maria joined\n"
    "c1,03/14/2024 9:00 AM,Ann,End-user,7,I love my Trail Jacket &amp; boots\n",
}
API_EXPORT = {
    "products.json": json.dumps(
        {
            "products": [
                {
                    "id": 1,
                    "title": "Trail Jacket",
                    "body_html": "Light &amp; dry",
                    "categories": [{"id": 5, "name": "Clothing"}, {"id": 6, "name": "Jackets"}],
                    "variants": [
                        {"id": 11, "title": "S", "sku": "TJ-10-S"},
                        {"id": 12, "title": "M", "sku": "TJ-10-M"},
                    ],
                },
                {"id": 2, "title": "Ridge Tent", "categories": [{"name": "Tents"}], "variants": []},
            ]
        }
    ),
    "orders.json": json.dumps(
        [
            {
                "id": order_id,
                "created_at": date,
                "customer": customer,
                "line_items": [{"product_id": item_id} for item_id in item_ids],
            }
            for order_id, date, customer, item_ids in [
                (51, "2024-03-14", {"id": 7}, [1, 2]),
                (52, "2024-03-15", None, [2]),
            ]
        ]
    ),
    "conversations.json": json.dumps(
        [
            {
                "id": dialogue_id,
                "created_at": 1,
                "contact": {"id": int(user_id)},
                "parts": [
                    {
                        "author": {"type": "admin"},
                        "body": f"<p>{assistant_text}</p>",
                        "created_at": 1710000000 + int(user_id) * 10,
                    },
                    {"author": {"type": "lead"}, "body": user_text, "created_at": 1709999999 + int(user_id) * 10},
                ],
            }
            for dialogue_id, (user_id, user_text, assistant_text) in reversed(DIALOGUES.items())
        ],
        indent=2,
    ),
}
DATABASE_EXPORT = {
    "products.csv": "id,sku,name,category,description\n1,TJ-10,Trail Jacket,Clothing;Jackets,Light & dry\n"
    "2,NULL,Ridge Tent,Tents,\\N\n",
    "orders.csv": "id,customer_id,status,created_at\n51,7.0,paid,2024-03-14\n52,NULL,paid,2024-03-15\n",
    "order_items.csv": "id,order_id,product_id\n1,51,1\n2,51,2\n3,52,2\n",
    "customers.csv": "id,name,email\n7,Ann,ann@shop.test\n",
    "messages.jsonl": "\n".join(
        json.dumps({"dialogue_id": dialogue_id, "role": role, "text": text, "user_id": user_id})
        for dialogue_id, (user_id, *texts) in DIALOGUES.items()
        for role, text in zip(("inbound", "outbound"), texts, strict=True)
    ),
}


@pytest.mark.parametrize(
    "files", [SPREADSHEET_EXPORT, API_EXPORT, DATABASE_EXPORT], ids=["spreadsheets", "api", "database"]
)
def test_exports_produce_same_tables_as_clean_files(write_directory, files):
    export_directory = write_directory(files, "a/shop")
    clean_tables = build_inferred_tables(write_directory(CLEAN_FILES, "shop"))
    assert get_sorted_rows(build_inferred_tables(export_directory)) == get_sorted_rows(clean_tables)
    assert load_manifest(export_directory).split.base_method != "folds"


def infer_manifest(directory, **options_by_stem):
    """Infer the manifest of `directory`, and insert TOML options into the entries of the CSV files with these stems."""
    text = scan_directory(directory).render_manifest()
    for stem, options in options_by_stem.items():
        assert f'"{stem}.csv",' in text
        text = text.replace(f'"{stem}.csv",', f'"{stem}.csv", {options},')
    (directory / "dataset.toml").write_text(text, encoding="utf-8")
    return load_manifest(directory)


def test_check_reports_skipped_rows(write_directory):
    notes = check_sources(infer_manifest(write_directory(SPREADSHEET_EXPORT)))["notes"]
    (skip_note,) = (note for note in notes if note["file"].endswith("orders_export.csv"))
    assert skip_note["line"] == 4 and "Skipped 2 such rows, of 5" in skip_note["message"]


def test_message_mentions_item_by_any_sku(write_directory):
    chat_log = "Chat ID,Sender,Message\nc1,Customer,Is tj-10-m in stock?\nc1,Agent,Order 0042 has left\n"
    tables = build_inferred_tables(write_directory(SPREADSHEET_EXPORT | {"transcripts.csv": chat_log}))
    assert get_edge_endpoints(tables, "Message", "MENTIONS", "Item") == {("c1:0", "1")}


def test_sku_shared_by_two_items_is_rejected(write_directory):
    products = SPREADSHEET_EXPORT["products_export.csv"] + "3,Stove,,,TJ-10-S\n"
    with pytest.raises(InputError, match="line 6: the SKU 'TJ-10-S' is also another item's"):
        build_inferred_tables(write_directory(SPREADSHEET_EXPORT | {"products_export.csv": products}))


def test_speakers_option_maps_personal_names_to_roles(write_directory):
    files = CLEAN_FILES | {
        "dialogues.jsonl": "",
        "log.csv": "ticket,from,body\n1,Ann,Hi\n1,Maria,Hello\n1,Tom,Psst\n2,Ann,Hi\n",
    }
    problems = check_sources(infer_manifest(write_directory(files)))["problems"]
    assert [problem["message"].split('"')[1] for problem in problems] == ["Ann", "Maria", "Tom"]
    manifest = infer_manifest(
        write_directory(files), log='speakers = { maria = "assistant", Tom = "skip", "*" = "user" }'
    )
    assert build_tables(manifest).nodes["Message"]["role"].tolist() == ["user", "assistant", "user"]


@pytest.mark.parametrize(
    "files",
    [
        DATABASE_EXPORT | {"orders.csv": DATABASE_EXPORT["orders.csv"].replace("7.0,paid", "7.0,Cancelled")},
        {
            "items.csv": CLEAN_FILES["items.csv"],
            "orders.csv": "order,customer,status,item\n51,7,refunded,1\n51,,,2\n52,,paid,2\n",
        },
    ],
    ids=["two files", "one file"],
)
def test_skip_option_drops_all_lines_of_cancelled_order(write_directory, files):
    tables = build_tables(
        infer_manifest(write_directory(files), orders='skip = { status = ["cancelled", "refunded"] }')
    )
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == {("order:52", "2")}


def test_missing_user_ids_and_ambiguous_dates_require_options(write_directory):
    files = {"items.csv": CLEAN_FILES["items.csv"], "sales.csv": "user,sku,date\n7,1,01/02/2024\n,2,01/02/2024\n"}
    date_error, user_error = (
        problem["message"] for problem in check_sources(infer_manifest(write_directory(files)))["problems"]
    )
    assert "day_first = true" in date_error and 'unknown_users = "skip"' in user_error
    for day_first, expected_timestamp in (("true", 1706745600), ("false", 1704153600)):
        tables = build_tables(
            infer_manifest(write_directory(files), sales=f'unknown_users = "skip", day_first = {day_first}')
        )
        assert tables.edges[Edge("User", "INTERACTED", "Item")]["timestamp"].tolist() == [expected_timestamp]


def test_error_in_json_array_reports_record_number(write_directory):
    with pytest.raises(InputError, match=r"orders\.json: record 2: the timestamp 'soon'"):
        build_inferred_tables(
            write_directory(API_EXPORT | {"orders.json": API_EXPORT["orders.json"].replace("2024-03-15", "soon")})
        )
