"""Rendering of a table of confidence intervals as text, CSV, Markdown and LaTeX."""

import csv
import io
import math
import re
from collections.abc import Sequence

from models.metrics.statistics import CONFIDENCE_LEVEL
from models.studies.analysis.types import Interval, Table
from models.studies.metric_labels import get_metric_description
from tailgraph.reports.escaping import escape_csv_cell

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
}
_LATEX_ESCAPES |= {
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "−": "$-$",
    "β": r"$\beta$",
}
_LATEX_ESCAPES |= {character: f"\\{character}" for character in "&%$#_{}"}


def is_significant(interval: Interval) -> bool:
    """Return whether `interval` is a difference that is significant at `CONFIDENCE_LEVEL`."""
    return interval.p is not None and interval.p < 1 - CONFIDENCE_LEVEL


def format_interval(interval: Interval | None, metric_name: str) -> tuple[str, str]:
    """Return the formatted mean and margin of `interval`. A significant difference has `*` after its margin."""
    if interval is None:
        return "", ""
    decimals = get_metric_description(metric_name).decimals
    mean = f"{interval.mean:{'' if interval.p is None else '+'}z,.{decimals}f}".replace("-", "−")
    margin = "" if math.isnan(interval.margin) else f" ± {interval.margin:,.{decimals}f}"
    return mean, margin + (" *" if is_significant(interval) else "")


def to_text_rows(table: Table, metric_names: Sequence[str] = ()) -> list[list[str]]:
    """Return the formatted cells of `table` by row, starting with the header row. `metric_names` selects columns."""
    metrics = metric_names or table.metrics
    rows = [
        [name, *("".join(format_interval(row.get(metric), metric)) for metric in metrics)]
        for name, row in table.rows.items()
    ]
    return [[table.head, *(get_metric_description(name).label for name in metrics)], *rows]


def to_records(table: Table) -> list[dict[str, object]]:
    """Return one record per cell of `table`, with unrounded values."""
    records: list[dict[str, object]] = []
    for name, row in table.rows.items():
        for metric, cell in row.items():
            low, high = (None if math.isnan(cell.margin) else cell.mean + sign * cell.margin for sign in (-1, 1))
            record = {table.head: name, "metric": metric, "mean": cell.mean, "low": low, "high": high}
            records.append(record if cell.p is None else record | {"p": cell.p})
    return records


def render_csv(table: Table) -> str:
    """Return `table` as CSV, with one row per cell."""
    records, buffer = to_records(table), io.StringIO()
    rows = [list(records[0]), *(record.values() for record in records)] if records else []
    csv.writer(buffer).writerows(map(escape_csv_cell, row) for row in rows)
    return buffer.getvalue()


def render_markdown(table: Table) -> str:
    """Return `table` as a Markdown table, with markup characters escaped."""
    header, *rows = (
        [re.sub(r"([\\|*<\[`])", r"\\\1", " ".join(cell.split())) for cell in row] for row in to_text_rows(table)
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def render_latex(table: Table) -> str:
    """Return `table` as a LaTeX `tabular` environment, which requires the booktabs package."""
    header, *rows = (
        " & ".join(cell.translate(str.maketrans(_LATEX_ESCAPES)) for cell in row) + r" \\"
        for row in to_text_rows(table)
    )
    begin_tabular = rf"\begin{{tabular}}{{l{'r' * len(table.metrics)}}}"
    return "\n".join([begin_tabular, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
