"""The options and the output of the commands that list items: `recommend`, `chat`, `similar` and `demo`."""

import json
import logging
import textwrap
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from typer import Option

from graphstore.errors import InputError
from tailgraph.cli.output import print_json, print_table
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.workspace import Workspace
lazy from models.advisor import ListOptions, Ranking, Recommendation
lazy from tailgraph.api.model import Model, load

log = logging.getLogger(__name__)

_MAX_ID_LIST_LENGTH = 200  # characters; --json lists every id

UserOption = Annotated[str | None, Option("--user", metavar="ID", help="A user, whose history is used.")]
CountOption = Annotated[int, Option("-k", min=1, metavar="N", help="The number of items to list.")]
HistoryOption = Annotated[
    list[str] | None, Option("--item", metavar="ID", help="An item in the user's history. Repeatable.")
]
ExcludeOption = Annotated[list[str] | None, Option("--exclude", metavar="ID", help="An item to exclude. Repeatable.")]
IncludeOption = Annotated[
    list[str] | None, Option("--include", metavar="ID", help="List only the items that are included. Repeatable.")
]
FilterOption = Annotated[
    list[str] | None,
    Option(
        "--filter",
        metavar="CONDITION",
        help="List only the items that satisfy KEY=VALUE, as in in_stock=true, or a JSON object, "
        'as in {"price": {"lte": 50}}. Repeatable.',
    ),
]
NoReasonsOption = Annotated[bool, Option("--no-reasons", help="Omit the reasons, which is faster.")]
HideCountsOption = Annotated[bool, Option("--hide-counts", help="Keep sales and dialogue counts out of the reasons.")]
AllowRepeatsOption = Annotated[bool, Option("--allow-repeats", help="Also list items that the user already has.")]


def open_model(run: str) -> Model:
    """Load the model of the RUN argument `run`, with the changes that were posted to its dataset."""
    workspace = Workspace.at()
    workspace.find_run(run)  # reports an unknown run before `load` imports torch
    return load(run, workspace.home)


def build_list_options(
    include: list[str] | None,
    filters: list[str] | None,
    no_reasons: bool,
    hide_counts: bool,
    allow_repeats: bool = False,
) -> ListOptions:
    """Convert the values of the list options to the keyword arguments of `Advisor`."""
    return {
        "include": include or None,
        "filter": _parse_filters(filters) if filters else None,
        "reasons": not no_reasons,
        "show_counts": not hide_counts,
        "allow_repeats": allow_repeats,
    }


def _parse_filters(texts: Iterable[str]) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    for text in texts:
        try:
            parsed = json.loads(text) if text.lstrip().startswith("{") else parse_assignments([text])
        except (ValueError, RecursionError, InputError) as error:
            raise InputError(f"--filter must be KEY=VALUE or a JSON object: {str(error).rstrip('.')}.") from None
        if repeated_keys := conditions.keys() & parsed.keys():
            raise InputError(
                f"--filter has the key '{min(repeated_keys)}' twice. Combine the conditions, as in "
                """price='{"gte": 10, "lte": 50}', or list alternatives, as in genres='["Horror", "Comedy"]'."""
            )
        conditions |= parsed
    return conditions


def log_unknown_ids(unknown_ids: Sequence[str]) -> None:
    """Log a warning that names the first of `unknown_ids`, if there are any."""
    if unknown_ids:
        listed_ids = textwrap.shorten(", ".join(map(repr, unknown_ids[:_MAX_ID_LIST_LENGTH])), _MAX_ID_LIST_LENGTH)
        log.warning("Unknown ids (%d): %s", len(unknown_ids), listed_ids)


def serialize_recommendations(items: Sequence[Recommendation]) -> list[dict[str, Any]]:
    """Convert `items` to dicts like `dataclasses.asdict`, but without its deep copy, which would dominate --users."""
    return [
        vars(item) | {"paths": [vars(path) | {"nodes": [*map(vars, path.nodes)]} for path in item.paths]}
        for item in items
    ]


def serialize_ranking(ranking: Ranking) -> dict[str, Any]:
    """Return the JSON object of one list."""
    return {"items": serialize_recommendations(ranking), "unknown_ids": ranking.unknown_ids}


def print_ranking(ranking: Ranking, as_json: bool) -> None:
    """Print `ranking` as JSON, or as a table after a warning about its unknown ids."""
    if as_json:
        print_json(serialize_ranking(ranking))
    else:
        log_unknown_ids(ranking.unknown_ids)
        print_recommendations(ranking)


def print_recommendations(items: Sequence[Recommendation], *, is_numbered: bool = False) -> None:
    """Print `items` as a table with their scores, popularity levels and reasons. `is_numbered` adds their ranks."""
    first_column, rows = 0 if is_numbered else 1, []
    for rank, item in enumerate(items, 1):
        level = f"{item.popularity_level} ({'popular' if item.is_popular else 'long tail'})"
        rows.append([rank, item.item_id, item.title, f"{item.score:.3f}", level, "\n".join(item.reasons)])
    print_table(["#", "id", "title", "score", "level", "why"][first_column:], (row[first_column:] for row in rows))
