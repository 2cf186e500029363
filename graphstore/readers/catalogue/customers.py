"""Give each customer one id across a dataset's interaction files."""

import pandas as pd

from graphstore.readers.catalogue.events import EventFile
from graphstore.readers.catalogue.vocabulary import VOCABULARY
from graphstore.readers.rows.columns import matches_alias
from graphstore.readers.rows.invalid_rows import get_row_location

_ID_COLUMNS = ["user_id", "user_alias"]


def unify_user_ids(files: list[EventFile]) -> None:
    """Empty the ids that stand for any guest, and replace each `user_alias`, such as an e-mail address, with its id.

    The tables of `files` are updated in place.
    """
    has_orders = any(map(_lists_orders, files))
    default_guest_ids = [*VOCABULARY["guest_ids"], *(VOCABULARY["order_guest_ids"] if has_orders else ())]
    addresses: set[str] = set()
    for file in files:
        guest_ids = default_guest_ids if file.source.guest_ids is None else file.source.guest_ids
        addresses |= _clear_guest_ids(file, {guest_id.lower() for guest_id in guest_ids})
    spellings = pd.Series(sorted(addresses), sorted(addresses), "str").str.lower()
    _replace_ids(files, spellings[spellings.duplicated(keep=False)])  # other addresses stay as users know them

    if not (aliased_tables := [file.table for file in files if "user_alias" in file.table]):
        return
    links = pd.concat([table[_ID_COLUMNS] for table in aliased_tables]).drop_duplicates()
    links = links[(links != "").all(axis=1)].drop_duplicates("user_alias", keep=False)  # a shared alias names nobody
    for table in aliased_tables:
        table["user_id"] = table["user_id"].mask(table["user_id"] == "", table.pop("user_alias"))
    _replace_ids(files, links[~links["user_alias"].isin(links["user_id"])].set_index("user_alias")["user_id"])


def _lists_orders(file: EventFile) -> bool:
    """Return whether every row has an order id, or the users are customers who are not numbered 0, 1, 2 and so on."""
    if len(file.table) and (file.table["order_id"] != "").all():
        return True
    has_customers = matches_alias(file.column_names.get("user_id", ""), "customer*")
    return has_customers and not file.ratings and not (file.table["user_id"] == "1").any()


def _clear_guest_ids(file: EventFile, guest_ids: set[str]) -> set[str]:
    """Empty the cells that contain `guest_ids`, and return the other distinct ids that are e-mail addresses."""
    table, addresses = file.table, set[str]()
    user_ids = table["user_id"]
    for column in table.columns.intersection(_ID_COLUMNS):
        distinct_ids = pd.Series(table[column].unique())
        lower_ids = distinct_ids.str.lower()
        is_guest = lower_ids.isin(guest_ids) | lower_ids.str.replace("@.*", "@", regex=True).isin(guest_ids)
        addresses.update(distinct_ids[distinct_ids.str.contains("@", regex=False) & ~is_guest])
        if is_guest.any():
            table[column] = table[column].mask(table[column].isin(distinct_ids[is_guest]), "")
    if len(cleared_ids := user_ids[is_cleared := user_ids != table["user_id"]]):
        is_anonymous = is_cleared & (table[table.columns.intersection([*_ID_COLUMNS, "order_id"])] == "").all(axis=1)
        get_row_location(file.source, cleared_ids).report_note(
            f"the user {cleared_ids.iloc[0]!r} stands for any guest, in {len(cleared_ids):,} rows. Skipped "
            f"{is_anonymous.sum():,} of them that name no order. If it is one user, set guest_ids = [] on this source."
        )
        file.table = table[~is_anonymous]
    return addresses


def _replace_ids(files: list[EventFile], replacements: pd.Series[str]) -> None:
    if replacements.empty:
        return
    for table in (file.table for file in files):
        for column in table.columns.intersection(_ID_COLUMNS):
            table[column] = table[column].map(replacements).fillna(table[column]).astype("str")
