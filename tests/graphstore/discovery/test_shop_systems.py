"""Exports of shop systems and retail datasets, from `init` to signed user-item pairs."""

import pytest

from graphstore.discovery import scan_directory
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.readers.catalogue.interactions import build_pairs, read_events
from graphstore.readers.catalogue.items import Catalogue, read_items

PRODUCTS = "item_id,title\n1,Mug\n2,Tent\n3,Lamp\n"


@pytest.fixture
def read_shop(write_directory):
    """Return a function that infers the manifest of `files`, and returns the items and the weight by (user, title)."""

    def read_files(files):
        directory = write_directory(files)
        (directory / "dataset.toml").write_text(scan_directory(directory).render_manifest(), encoding="utf-8")
        manifest = load_manifest(directory)
        items = read_items(manifest.iter_sources("items"))
        events = read_events(manifest.iter_sources("interactions"), Catalogue.from_items(items), None)
        pairs = build_pairs(events, manifest.split)
        keys = zip(pairs["user_id"], pairs["item_id"].map(items["title"]), strict=True)
        return items, dict(zip(keys, pairs["weight"], strict=True))

    return read_files


SHOPIFY_HEADER = "Name,Email,Financial Status,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at,Id,Tags\n"
# Name -> (files, titles, weight by user and title)
EXPORTS = {
    "shopify orders": (
        {
            "orders_export_1.csv": SHOPIFY_HEADER + "#1,Ann@x.test,paid,1,Mug,M,,91,vip\n#1,,,1,Engraving,,,,\n"
            "#2,ann@x.test,refunded,1,Tent,T,,92,\n#2,,,1,Lamp,L,,,\n#3,,paid,1,Old mug,M,,93,\n#3,,,1,Mug,M,,,\n",
            "orders_export_2.csv": SHOPIFY_HEADER + "#4,bo@x.test,refunded,1,Mug,M,2024-03-14,94,\n#4,,,1,Tent,T,,,\n"
            "#5,bo@x.test,paid,1,Stove,S,,95,\n",
        },
        {"Mug", "Tent", "Lamp", "Stove"},
        {
            ("ann@x.test", "Mug"): 1,
            ("ann@x.test", "Tent"): -1,
            ("ann@x.test", "Lamp"): -1,
            ("order:#3", "Mug"): 2,
            ("bo@x.test", "Stove"): 1,
        },
    ),
    "shopify orders without skus": (
        {"orders.csv": SHOPIFY_HEADER + "#1,a@x.test,paid,1,Mug,,,,\n#1,,,1,Tip,,,,\n#1,,,1,Tent,,,,\n"},
        {"Mug", "Tent"},
        {("a@x.test", "Mug"): 1, ("a@x.test", "Tent"): 1},
    ),
    "shopify products without skus": (
        {
            "products_export_1.csv": "Handle,Title,Variant SKU,Status\nmug,Mug,,active\nmug,,,\n",
            "products_export_2.csv": "Handle,Title,Variant SKU,Status\ntent,Tent,T,draft\n",
            "orders.csv": SHOPIFY_HEADER + "#1,a@x.test,paid,1,Mug - Blue,,,,\n#1,,,1,Big tent,T,,,\n",
        },
        {"Mug", "Tent"},
        {("a@x.test", "Mug"): 1, ("a@x.test", "Tent"): 1},
    ),
    "shopify api": (
        {
            "orders.json": '{"orders": [{"id": 1, "name": "#1", "user_id": null, "financial_status": "paid", '
            '"customer": {"id": 7, "state": "disabled", "status": "gold"}, "line_items": ['
            '{"product_id": 1, "title": "Mug", "quantity": 1, "current_quantity": 1}, '
            '{"product_id": 2, "title": "Tent", "quantity": 1, "current_quantity": 0}]}]}'
        },
        {"Mug", "Tent"},
        {("7", "Mug"): 1, ("7", "Tent"): -1},
    ),
    "woocommerce": (
        {
            "wc-product-export.csv": "ID,Type,SKU,Name,Categories,Parent\n10,simple,,Mug,Uncategorized,\n"
            "20,variable,,Tent,Camping,\n21,variation,T-S,Tent - Small,,id:20\n",
            "orders.csv": "Order Number,Order Status,Customer ID,Email (Billing),Item #,SKU,Item Name,Item Cost\n"
            "1,Completed,7,a@x.test,1,,Mug,5\n2,Processing,0,a@x.test,1,T-S,Tent - Small,9\n"
            "3,On hold,0,b@x.test,1,,Mug,5\n4,Failed,0,b@x.test,1,T-S,Tent - Small,9\n",
            "reviews.csv": "product_id,email,rating,review\n10,a@x.test,2,Leaks\n20,,5,Good\n99,b@x.test,5,Gone\n",
        },
        {"Mug", "Tent"},
        {("7", "Mug"): -1, ("7", "Tent"): 1, ("b@x.test", "Mug"): 1},
    ),
    "woocommerce api": (
        {
            "orders.jsonl": "".join(
                f'{{"id": {order_id}, "status": "on-hold", "customer_id": 0, "transaction_id": "", "billing": '
                f'{{"email": "guest@x.test", "state": "CA"}}, "line_items": [{{"name": "Mug", "product_id": 5}}]}}\n'
                for order_id in (1, 2)
            )
        },
        {"Mug"},
        {("order:1", "Mug"): 1, ("order:2", "Mug"): 1},
    ),
    "woocommerce with a row per line": (
        {
            "orders.csv": "order_id,customer_id,item_id,item_product_id,item_name\n"
            "1,7,901,5,Mug\n2,8,902,5,Mug\n2,8,903,0,Tent\n3,7,904,0,Lamp\n"
        },
        {"Mug", "Tent", "Lamp"},
        {("7", "Mug"): 1, ("8", "Mug"): 1, ("8", "Tent"): 1, ("7", "Lamp"): 1},
    ),
    "woocommerce with a row per order": (
        {
            "orders.csv": "order_id,status,customer_id,Product Item 1 Name,Product Item 1 id,Product Item 2 Name,"
            "Product Item 2 id\n1,completed,7,Mug,5,Tent,6\n2,completed,0,Mug,5,,\n3,refunded,8,Tent,6,Mug,5\n"
        },
        {"Mug", "Tent"},
        {("7", "Mug"): 1, ("7", "Tent"): 1, ("order:2", "Mug"): 1, ("8", "Tent"): -1, ("8", "Mug"): -1},
    ),
    "prestashop": (
        {
            "ps_orders.csv": "id_order;id_customer;current_state\n1;7;5\n2;7;6\n",
            "ps_order_detail.csv": "id_order;product_id;product_name\n1;1;Mug\n2;2;Tent\n",
        },
        {"Mug", "Tent"},
        {("7", "Mug"): 1},
    ),
    "square": (
        {
            "items-2024.csv": "Item,Qty,SKU,Transaction ID,Event Type,Customer ID\nMug,1,M,t1,Payment,C1\n"
            "Tent,1,,t1,Payment,C1\nTent,-1,,t2,Refund,C1\nCustom Amount,1,,t3,Payment,\nMug,1,M,t3,Payment,\n"
        },
        {"Mug", "Tent"},
        {("C1", "Mug"): 1, ("C1", "Tent"): -1, ("order:t3", "Mug"): 1},
    ),
    "amazon seller report": (
        {"orders.txt": "amazon-order-id\torder-status\tproduct-name\tsku\n1\tShipped\tMug\tM\n2\tCancelled\tTent\tT\n"},
        {"Mug", "Tent"},
        {("order:1", "Mug"): 1},
    ),
    "returns by line id": (
        {
            "products.csv": PRODUCTS,
            "orders.csv": "id,customer_id\n1,7\n",
            "order_items.csv": "id,order_id,product_id,quantity\n11,1,1,2\n12,1,2,1\n",
            "returns.csv": "id,order_item_id,quantity\n1,11,1\n2,12,1\n",
        },
        {"Mug", "Tent", "Lamp"},
        {("7", "Mug"): 1, ("7", "Tent"): -1},
    ),
    "statuses and ratings under unknown names": (
        {
            "products.csv": PRODUCTS,
            "orders.csv": "customer_id,sku,result,Subscription Status\n7,1,completed,cancelled\n7,2,cancelled,active\n"
            "7,,completed,active\n,3,completed,active\n",
            "ratings.csv": "customer_id,product_id,value\n8,1,1\n8,2,5\n",
        },
        {"Mug", "Tent", "Lamp"},
        {("7", "Mug"): 1, ("8", "Mug"): -1, ("8", "Tent"): 5},
    ),
    "customers with one name": (
        {"orders.csv": "Order No,Customer,Email,Product\n1,Ann Lee,a@x.test,Mug\n2,Ann Lee,b@x.test,Tent\n"},
        {"Mug", "Tent"},
        {("a@x.test", "Mug"): 1, ("b@x.test", "Tent"): 1},
    ),
    "first and last names": (
        {"orders.csv": "Order No,First Name,Last Name,Product\n1,Ann,Lee,Mug\n2,Ann,Lee,Tent\n3,Bo,Lee,Mug\n4,,,Mug\n"},
        {"Mug", "Tent"},
        {("Ann Lee", "Mug"): 1, ("Ann Lee", "Tent"): 1, ("Bo Lee", "Mug"): 1, ("order:4", "Mug"): 1},
    ),
    "ebay": (
        {
            "orders.csv": "Order Number,Buyer Email,Item Number,Item Title,Transaction ID,Payment Type\n"
            "1,a@x.test,,,,credit\n1,,5,Mug,71,\n1,,6,Tent,72,\n2,b@x.test,5,Mug,73,debit\n"
        },
        {"Mug", "Tent"},
        {("a@x.test", "Mug"): 1, ("a@x.test", "Tent"): 1, ("b@x.test", "Mug"): 1},
    ),
    "magento": (
        {
            "sales_order.csv": "entity_id,state,status,customer_id,increment_id\n1,complete,complete,7,001\n"
            "2,closed,closed,7,002\n3,canceled,canceled,8,003\n",
            "sales_order_item.csv": "item_id,order_id,product_id,sku,name,weight,qty_ordered,qty_refunded\n"
            "1,1,5,M,Mug,0,2.0000,1.0000\n2,2,6,T,Tent,3,1.0000,1.0000\n3,3,5,M,Mug,0,1.0000,0.0000\n",
        },
        {"Mug", "Tent"},
        {("7", "Mug"): 1, ("7", "Tent"): -1},
    ),
    "bigcommerce": (
        {
            "orders.csv": "Order ID,Customer ID,Order Status,Product Details\n"
            '1,0,Awaiting Pickup,"Product ID: 5, Product Qty: 1, Product SKU: M, Product Name: Mug, tall, Product '
            'Weight: 1|Product ID: 6, Product Qty: 2, Product SKU: , Product Name: Tent, Product Weight: 3"\n'
            '2,7,Refunded,"Product ID: 6, Product Qty: 1, Product SKU: , Product Name: Tent, Product Weight: 3"\n'
        },
        {"Mug, tall", "Tent"},
        {("order:1", "Mug, tall"): 1, ("order:1", "Tent"): 2, ("7", "Tent"): -1},
    ),
    "etsy": (
        {
            "EtsyListingsDownload.csv": "TITLE,DESCRIPTION,QUANTITY,SKU\nMug,Tall,3,\nTent,Light,1,\nLamp,Dim,0,L\n",
            "EtsySoldOrderItems2024.csv": "Sale Date,Item Name,Buyer,Quantity,Transaction ID,Listing ID,Order ID,"
            "Order Type,SKU\n03/14/24,Mug,ann,1,41,51,9,online,\n03/14/24,Old lamp,ann,1,42,52,9,online,L\n",
        },
        {"Mug", "Tent", "Lamp"},
        {("ann", "Mug"): 1, ("ann", "Lamp"): 1},
    ),
    "online retail": (
        {
            "data.csv": "InvoiceNo,StockCode,Description,Quantity,CustomerID\n1,8A,MUG,6,17.0\n1,9,TENT,2,17.0\n"
            "1,POST,POSTAGE,1,17.0\nC2,8A,MUG,-1,17.0\nC2,9,TENT,-2,17.0\n3,8A,damaged,-9,\n4,9,,1,\n"
        },
        {"MUG", "TENT"},
        {("17", "MUG"): 5, ("17", "TENT"): -1, ("order:4", "TENT"): 1},
    ),
    "olist": (
        {
            "olist_customers_dataset.csv": "customer_id,customer_unique_id\nc1,ann\nc2,ann\nc3,bo\n",
            "olist_orders_dataset.csv": "order_id,customer_id,order_status\no1,c1,delivered\no2,c2,shipped\n"
            "o3,c3,unavailable\n",
            "olist_order_items_dataset.csv": "order_id,order_item_id,product_id\no1,1,p1\no2,1,p2\no3,1,p1\n",
            "olist_order_payments_dataset.csv": "order_id,payment_type\no1,voucher\n",
            "olist_order_reviews_dataset.csv": "review_id,order_id,review_score\nr1,o1,5\nr2,o2,1\nr3,o3,1\n",
            "olist_products_dataset.csv": "product_id,product_category_name\np1,casa\np2,casa\n",
        },
        {"p1", "p2"},
        {("ann", "p1"): 5, ("ann", "p2"): -1},
    ),
    "event log": (
        {"events.csv": "timestamp,visitorid,event,itemid,transactionid\n1,0,view,5,\n2,0,transaction,6,40\n"},
        {"5", "6"},
        {("0", "5"): 1, ("0", "6"): 1},
    ),
    "database": (
        {
            "products.csv": "id,name\n1,Mug\n2,\n3,\n",
            "customers.csv": "id,name,email\n7,Ann,ann@x.test\n",
            "orders.csv": "id,customer_id\n51,7\n52,7\n",
            "order_items.csv": "order_id,product_id,name\n51,1,Cup\n51,2,Tent\n52,3,\n",
            "order_refunds.csv": "id,order_id,amount\n51,52,9.90\n",
            "ratings.csv": "email,product_id,stars\nann@x.test,1,4\n",
        },
        {"Mug", "Tent", "3"},
        {("7", "Mug"): 4, ("7", "Tent"): 1, ("7", "3"): -1},
    ),
    "chats by address": (
        {
            "products.csv": PRODUCTS,
            "orders.csv": "order_id,customer_id,email,product_id\n1,7,ann@x.test,1\n",
            "returns/2024.csv": "customer_id,product_id\n7,2\n",
            "chats.csv": "chat_id,email,role,text\n1,ann@x.test,user,Hello\n",
        },
        {"Mug", "Tent", "Lamp"},
        {("ann@x.test", "Mug"): 1, ("ann@x.test", "Tent"): -1},
    ),
    "addresses under an unknown name": (
        {"products.csv": PRODUCTS, "orders.csv": "order_id,Kunde,product_id\n1,a@x.test,1\n2,a@x.test,2\n"},
        {"Mug", "Tent", "Lamp"},
        {("a@x.test", "Mug"): 1, ("a@x.test", "Tent"): 1},
    ),
    "channels with guests and no order ids": (
        {
            "products.csv": PRODUCTS,
            "web.csv": "customer_id,product_id\n0,1\n7,2\n",
            "store.csv": "customer_id,product_id\n8,3\n",
        },
        {"Mug", "Tent", "Lamp"},
        {("7", "Tent"): 1, ("8", "Lamp"): 1},
    ),
    "unusual names": (
        {"products.csv": PRODUCTS, "sales.csv": "Order No,Purchaser Account ID,Product\n1,A7,Mug\n2,A7,tent\n"},
        {"Mug", "Tent", "Lamp"},
        {("A7", "Mug"): 1, ("A7", "Tent"): 1},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export_gives_expected_items_and_weights(read_shop, name):
    files, expected_titles, expected_weights = EXPORTS[name]
    items, weights = read_shop(files)
    assert weights == expected_weights
    assert sorted(items["title"]) == sorted(expected_titles)
    assert set(items["genres"]) <= {"", "Camping", "casa"}


def test_init_uses_every_interaction_file_and_reports_other_tables(read_shop, write_directory):
    files = {
        "products.csv": PRODUCTS,
        "orders.csv": "user_id,item_id\nann,1\nann,2\n",
        "ratings.csv": "user_id,item_id,rating\nann,1,1\n",
        "reviews.csv": "user_id,item_id,stars,text\nbo,1,5,Good\n",
        "likes.csv": "user_id,item_id\nbo,2\n",
        "refunds.csv": "user_id,item_id,reason\nann,2,Torn\n",
        "wishlist.csv": "user_id,item_id\nann,3\n",
        "pairs.csv": "user_id,item_id\nbo,3\n",
    }
    assert read_shop(files)[1] == {("ann", "Mug"): -1, ("ann", "Tent"): -1, ("bo", "Mug"): 5, ("bo", "Tent"): 1}
    scan = scan_directory(write_directory(files))
    assert scan.skipped_files.keys() == {"wishlist.csv", "pairs.csv"}
    assert all("`interactions` with kind" in reason for reason in scan.skipped_files.values())
    assert {"path": "ratings.csv", "rating_scale": [1, 5]} in scan.sources["interactions"]


def test_init_stops_if_rating_scale_is_ambiguous(write_directory):
    with pytest.raises(InputError, match="rating_scale"):
        scan_directory(write_directory({"products.csv": PRODUCTS, "data.csv": "user,item,rating\na,1,1\na,2,2\n"}))


def test_unknown_status_beside_cancellations_under_unknown_name_is_error(read_shop):
    with pytest.raises(InputError, match="`phase` has the unknown value 'klar'"):
        read_shop({"products.csv": PRODUCTS, "orders.csv": "user_id,item_id,phase\na,1,klar\na,2,cancelled\n"})


def test_catalogue_placeholders_and_entities_are_cleaned(read_shop):
    products = "item_id,title,genres\n1,Salt &amp; R&notes,(no genres listed)\n2,,Unknown|Drama\n"
    items, _ = read_shop({"products.csv": products, "orders.csv": "user_id,item_id\nann,1\n"})
    assert items[["title", "genres"]].to_numpy().tolist() == [["Salt & R&notes", ""], ["2", "Drama"]]
