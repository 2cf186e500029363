"""`tailgraph recommend`: one list, or the lists of many users."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from graphstore.errors import InputError
from tailgraph.cli.lists import (
    AllowRepeatsOption,
    CountOption,
    ExcludeOption,
    FilterOption,
    HideCountsOption,
    HistoryOption,
    IncludeOption,
    NoReasonsOption,
    UserOption,
    build_list_options,
    log_unknown_ids,
    open_model,
    print_ranking,
    serialize_ranking,
)
from tailgraph.cli.options import JsonOption, RunArgument, TailOption
from tailgraph.cli.output import print_json, print_text
lazy from models.advisor import Ranking
lazy from tailgraph.api.table_files import validate_output_path

log = logging.getLogger(__name__)


def recommend(
    run: RunArgument,
    messages: Annotated[
        list[str] | None, Option("--say", metavar="TEXT", help="A message from the user. Repeatable, oldest first.")
    ] = None,
    user: UserOption = None,
    users_path: Annotated[
        Path | None,
        Option("--users", metavar="FILE", help="A file with one user id per line. Prints a line of JSON for each."),
    ] = None,
    all_users: Annotated[bool, Option("--all-users", help="Like --users, for every user.")] = False,
    output_path: Annotated[
        Path | None,
        Option(
            "--output",
            metavar="FILE",
            help="With --users or --all-users: write a row per item to a .parquet, .csv or .jsonl file.",
        ),
    ] = None,
    items: HistoryOption = None,
    exclude: ExcludeOption = None,
    include: IncludeOption = None,
    filters: FilterOption = None,
    k: CountOption = 10,
    tail: TailOption = None,
    no_reasons: NoReasonsOption = False,
    hide_counts: HideCountsOption = False,
    allow_repeats: AllowRepeatsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rank items for a user's messages or history, or export every user's list."""
    options = build_list_options(include, filters, no_reasons, hide_counts, allow_repeats)
    if not (users_path or all_users):
        if output_path:
            raise InputError("--output needs --all-users or --users FILE.")
        advisor = open_model(run).advisor
        ranking = advisor.recommend(messages or (), user, k, tail, items or (), exclude or (), **options)
        for warning in advisor.get_title_warnings(messages or ()):
            log.warning("%s", warning)
        print_ranking(ranking, as_json)
        return
    if users_path and all_users:
        raise InputError("Pass --users or --all-users, not both.")
    if messages or items or user is not None:
        option = "--all-users" if all_users else "--users"
        raise InputError(f"{option} uses each user's stored history. Omit --say, --user and --item.")
    output_path = output_path and validate_output_path(output_path, "--output")
    user_ids = _read_user_ids(users_path) if users_path else None
    model = open_model(run)
    if not output_path:
        user_ids = user_ids or model.advisor.list_user_ids()
        _print_rankings(user_ids, model.advisor.recommend_to(user_ids, k, tail, exclude or (), **options), as_json)
        return
    summary = model.export_recommendations(output_path, user_ids, k, tail=tail, exclude=exclude, **options)
    if as_json:
        counts = {"users": summary.user_count, "rows": summary.row_count}
        print_json({"output": str(output_path), **counts, "unknown_ids": summary.unknown_ids})
    else:
        log_unknown_ids(summary.unknown_ids)
        print_text(f"Wrote {summary.row_count:,} rows for {summary.user_count:,} users to {output_path}")


def _print_rankings(user_ids: Sequence[str], rankings: Iterable[Ranking], as_json: bool) -> None:
    records = (
        {"user_id": user_id} | serialize_ranking(ranking) for user_id, ranking in zip(user_ids, rankings, strict=True)
    )
    for value in [{"users": list(records)}] if as_json else records:
        print_json(value)


def _read_user_ids(path: Path) -> list[str]:
    try:
        user_ids = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"--users: cannot read {path} ({error}). Pass a UTF-8 file with one user id per line."
        ) from None
    if not user_ids:
        raise InputError(f"--users: {path} contains no user id. Write one id per line.")
    return user_ids
