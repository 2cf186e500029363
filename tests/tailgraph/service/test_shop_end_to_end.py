"""A shop's chats, orders, returns and ratings go from `init` to a served model without an edit."""

from pathlib import Path

import httpx
import pytest

from tests.engines import embedded_store_only
from tests.models import synthetic_shop
from tests.models.synthetic_shop import get_department_items, write_csv, write_json_lines
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_json

ORDERS = synthetic_shop.generate_orders()
C0_ITEMS = [item for customer, item in ORDERS if customer == "c0"]
RETURNED_ITEM, DISLIKED_ITEM, CANCELLED_ITEM, *_ = (item for item in get_department_items(0) if item not in C0_ITEMS)


@pytest.fixture
def shop_directory(tmp_path):
    """Write the exports. The last orders are the first of `new1`, by customers of department 0 other than c0."""
    directory = tmp_path / "shop"
    directory.mkdir()
    products = [(item, f"Product {item}") for item in [*synthetic_shop.ITEM_IDS, "new1"]]
    write_csv(directory / "products.csv", ["Product ID", "Name"], products)
    lines = [(customer, item, "completed", "2026-03-01") for customer, item in ORDERS]
    lines += [("c0", RETURNED_ITEM, "completed", "2026-03-02"), ("c0", CANCELLED_ITEM, "cancelled", "2026-03-02")]
    lines += [(f"c{customer}", "new1", "completed", "2026-04-01") for customer in range(8, 160, 8)]
    header = ["Order ID", "Customer ID", "Product ID", "Status", "Order Date"]
    write_csv(directory / "orders.csv", header, [(order, *line) for order, line in enumerate(lines)])
    write_csv(directory / "returns.csv", ["Customer ID", "Product ID", "Date"], [("c0", RETURNED_ITEM, "2026-03-09")])
    ratings = [("c0", DISLIKED_ITEM, 1), ("c1", "p10", 5), ("c2", "p20", 4), ("c3", "p30", 5), ("rater", "p40", 5)]
    write_csv(directory / "ratings.csv", ["Customer ID", "Product ID", "Rating"], ratings)
    chats = [
        {"messages": [{"role": message["role"], "content": message["text"]} for message in dialogue["messages"]]}
        for dialogue in synthetic_shop.generate_dialogues(40, department_count=3)
    ]
    write_json_lines(directory / "chats.jsonl", chats)
    return directory


@embedded_store_only
def test_shop_is_served_without_edits(workspace, shop_directory, serve_run):
    get_cli_json("init", shop_directory)
    report = get_cli_json("train", shop_directory, "--set=members=1", "--set=pretrain_epochs=1", "--device=cpu")
    assert report["metrics"]["model"] == "hycorec"
    with serve_run(Path(report["run"])) as url:

        def get_item_ids(**request):
            response = httpx.post(f"{url}/recommend", json=request).raise_for_status()
            return [item["item_id"] for item in response.json()["items"]]

        assert {"new1", CANCELLED_ITEM} <= set(get_item_ids(user_id="c0", k=5))
        assert {*synthetic_shop.ITEM_IDS} - set(get_item_ids(user_id="c0", k=100)) == {
            *C0_ITEMS,
            RETURNED_ITEM,
            DISLIKED_ITEM,
        }
        assert set(get_item_ids(user_id="rater", k=3)) <= set(get_department_items(4))
