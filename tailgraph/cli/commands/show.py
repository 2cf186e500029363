"""`tailgraph show`: print or draw the hyperedges of one node."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphstore.errors import InputError
from graphstore.filesystem.disk_space import translate_disk_errors
from tailgraph.cli.options import DatasetArgument, JsonOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from graphstore.explore.dataset import open_dataset
lazy from graphstore.explore.node_view import Hyperedge, NodeView, build_node_view
lazy from graphstore.workspace import Workspace
lazy from tailgraph.reports.drawing import HyperedgeDrawing

_MAX_PRINTED_MEMBERS = 12  # per hyperedge


def show(
    dataset: DatasetArgument,
    name: Annotated[str, Argument(metavar="NAME", help="An id or an approximate name.")],
    node_type: Annotated[
        str | None, Option("--as", metavar="TYPE", help="Match only this type of node: item, entity, word or user.")
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", help="The maximum number of hyperedges per kind.")] = 4,
    html_path: Annotated[
        Path | None,
        Option(
            "--html",
            metavar="FILE",
            help="Draw the hyperedges in a self-contained HTML file. There, ×3 marks a member of three hyperedges; "
            "Tab moves between hyperedges, and the arrow keys move within one.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print or draw the hyperedges of an item, entity, word or user."""
    with open_dataset(Workspace.at(), dataset) as graph:
        view = build_node_view(graph, name, node_type, limit)
    if html_path:
        try:
            with translate_disk_errors(html_path.parent):
                html_path.write_text(HyperedgeDrawing(view).html(), encoding="utf-8")
        except OSError as error:
            raise InputError(f"--html {html_path}: {error.strerror}. Pass a path in a writable directory.") from None
    if as_json:
        print_json(asdict(view) | ({"html": str(html_path.resolve())} if html_path else {}))
        return
    print_text(f"{view.name}: {view.type} {view.id} of {view.dataset}")
    if html_path:
        print_text(f"Its hyperedges are drawn in {html_path}.")
    else:
        _print_view(view)
    if view.also:
        print_text("\nThe name also matches: " + "; ".join(f"{match.type} {match.name}" for match in view.also))


def _print_view(view: NodeView) -> None:
    """Print the node's popularity, or a user's item count per popularity level, and then the table of hyperedges."""
    if view.level:
        level = view.levels[view.level - 1]
        print_text(
            f"Popularity {view.popularity}: level {level.level} of {len(view.levels)} ({level.low} to {level.high})"
        )
    elif view.type == "user":
        item_counts = Counter(item.level for item in view.hyperedges[0].members)
        counts_text = ", ".join(f"{item_counts[level.level]} at level {level.level}" for level in view.levels)
        print_text(f"Items by popularity: {counts_text}")
    print_text("")
    rows = ([edge.kind, edge.name, len(edge.members), _format_members(edge)] for edge in view.hyperedges)
    print_table(["kind", "hyperedge", "size", "members"], rows)
    totals = ", ".join(f"{count:,} {kind}" for kind, count in view.totals.items())
    limit_hint = " --limit shows more." if sum(view.totals.values()) > len(view.hyperedges) else ""
    print_text(f"\nTotal hyperedges: {totals or 'none'}.{limit_hint}")


def _format_members(hyperedge: Hyperedge) -> str:
    names = [member.name for member in hyperedge.members]
    omitted_count = len(names) - _MAX_PRINTED_MEMBERS
    return ", ".join(names[:_MAX_PRINTED_MEMBERS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
