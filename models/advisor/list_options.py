"""The options that every list of items takes, and their conversion for one state of the catalogue."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np

from graphstore.errors import InputError
from graphstore.filesystem.arguments import convert_ids, make_type_error
from graphstore.snapshot import BoolArray, FloatArray
from models.advisor.arguments import Identifiers, convert_k
from models.advisor.catalogue_view import CatalogueView

_FLAG_DEFAULTS = {"reasons": True, "show_counts": True, "allow_repeats": False}


class ListOptions(TypedDict, total=False):
    """The keyword options of a list. `include` and `filter` are hard limits, which apply before the top k."""

    include: Identifiers | None  # the only items that may be listed
    filter: Mapping[str, Any] | None  # conditions on genres, facts and catalogue columns
    reasons: bool  # False omits the reasons, and is faster
    show_counts: bool  # False keeps the numbers of users and dialogues out of the reasons
    allow_repeats: bool  # True makes the user's own items eligible, except those that they disliked or returned


class ListSettings(NamedTuple):
    """The validated options of a list."""

    k: int
    is_excluded: BoolArray | None  # [item_count]; None if the options allow every item
    unknown_ids: list[str]
    reasons: bool
    show_counts: bool
    allow_repeats: bool

    def mask_scores(self, scores: FloatArray) -> None:
        """Set the `scores`, `[item_count]`, of the items that the options exclude to -inf."""
        if self.is_excluded is not None:
            np.copyto(scores, -np.inf, where=self.is_excluded)


def convert_list_options(view: CatalogueView, k: int, exclude: Identifiers, options: ListOptions) -> ListSettings:
    """Validate the arguments, and find the items of `view` that they allow."""
    if unknown_names := options.keys() - ListOptions.__annotations__.keys():
        raise InputError(f"Unknown option '{min(unknown_names)}'. Use {', '.join(ListOptions.__annotations__)}.")
    flags = {name: options.get(name, default) for name, default in _FLAG_DEFAULTS.items()}
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise make_type_error(name, "True or False", value)
    catalogue, include, conditions = view.content.catalogue, options.get("include"), options.get("filter")
    excluded_rows, unknown_excluded_ids = catalogue.find_item_rows(convert_ids(exclude, "exclude"))
    included_rows, unknown_included_ids = catalogue.find_item_rows(convert_ids(include, "include"))
    is_excluded = None
    if excluded_rows or include is not None or conditions is not None:
        is_excluded = np.full(view.graph.items, include is not None)
        is_excluded[included_rows], is_excluded[excluded_rows] = False, True
        if conditions is not None:
            is_excluded |= ~view.item_filter.compute_mask(conditions)
    return ListSettings(
        convert_k(k), is_excluded, unknown_excluded_ids + unknown_included_ids, *map(bool, flags.values())
    )
