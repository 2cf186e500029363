"""`tailgraph similar`: the items that are most similar to one item."""

from typing import Annotated

from typer import Argument

from tailgraph.cli.lists import (
    CountOption,
    ExcludeOption,
    FilterOption,
    HideCountsOption,
    IncludeOption,
    NoReasonsOption,
    build_list_options,
    open_model,
    print_ranking,
)
from tailgraph.cli.options import JsonOption, RunArgument


def similar(
    run: RunArgument,
    item_id: Annotated[str, Argument(metavar="ITEM", help="An item's id or SKU.")],
    exclude: ExcludeOption = None,
    include: IncludeOption = None,
    filters: FilterOption = None,
    k: CountOption = 10,
    no_reasons: NoReasonsOption = False,
    hide_counts: HideCountsOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the items that are most similar to an item, with reasons."""
    options = build_list_options(include, filters, no_reasons, hide_counts)
    print_ranking(open_model(run).advisor.similar_items(item_id, k, exclude or (), **options), as_json)
