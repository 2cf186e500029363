"""Choose the status, rating and customer columns of an interaction file by their values."""

import re

from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.id_columns import sample_columns
from graphstore.readers.catalogue.statuses import STATUS_COLUMNS
from graphstore.readers.catalogue.vocabulary import (
    Kind,
    get_status_kinds,
    has_file_name_word,
    match_status_pattern,
    normalize_word,
)
from graphstore.readers.rows.columns import infer_columns, infer_event_columns, matches_alias

_MAX_STATUS_COUNT = 30  # a column with more distinct values is free text
_RATING_PATTERN = re.compile(r"-?(?:\d(?:[.,]\d+)?|10(?:[.,]0+)?)")


def map_unnamed_columns(source: DetectedSource) -> None:
    """Add to `source.columns` the unused columns that contain negative statuses, or the ratings of a ratings file."""
    event_columns = infer_event_columns(source.header, source.columns.get("item_id", ""))
    used_names = {*source.columns.values(), *infer_columns(source.header).values(), *event_columns.values()}
    names = [name.strip() for name in source.header]
    if source.layout or used_names.issuperset(names):
        return
    columns = zip(names, map(set, sample_columns(source.build_source(), source.header)), strict=False)
    values_by_name = {name: values for name, values in columns if name and values and name not in used_names}
    status_names = [
        name
        for name, values in values_by_name.items()
        if not matches_alias(name, "{other_status}") and _are_statuses(values)
    ]
    free_columns = [column for column in STATUS_COLUMNS if column not in {*event_columns, "return_status"}]
    source.columns |= zip(free_columns, status_names, strict=False)
    if "rating" not in source.columns and has_file_name_word(source.path.name, "ratings"):
        rating_names = [
            name
            for name, values in values_by_name.items()
            if all(map(_RATING_PATTERN.fullmatch, values)) and not matches_alias(name, "{ordinal}")
        ]
        if len(rating_names) == 1:
            source.columns["rating"] = rating_names[0]


def prefer_address_to_name(source: DetectedSource) -> None:
    """Swap `user_id` and `user_alias` if the first contains full names, which several customers may share."""
    columns = source.columns
    if "user_alias" in columns and matches_alias(columns["user_id"], "{customer}"):
        samples = zip(source.header, sample_columns(source.build_source(), source.header), strict=False)
        users = next((values for name, values in samples if name.strip() == columns["user_id"]), [])
        if 2 * sum(" " in user for user in users) > len(users):
            columns["user_id"], columns["user_alias"] = columns["user_alias"], columns["user_id"]


def _are_statuses(values: set[str]) -> bool:
    """Return whether `values` are mostly known statuses of both signs, or half known and include a reversal."""
    if len(values) > _MAX_STATUS_COUNT:
        return False
    kind_by_word = get_status_kinds()
    kinds = [kind_by_word.get(normalize_word(value)) or match_status_pattern(value, "any") for value in values]
    known_kinds = list(filter(None, kinds))
    if Kind.RETURN in known_kinds or Kind.CANCEL in known_kinds:
        return 2 * len(known_kinds) >= len(values)
    return 2 * len(known_kinds) > len(values) and min(known_kinds) < Kind.DISLIKE <= max(known_kinds)
