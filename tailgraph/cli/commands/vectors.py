"""`tailgraph vectors`: export a run's item vectors."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tailgraph.cli.lists import open_model
from tailgraph.cli.options import JsonOption, RunArgument
from tailgraph.cli.output import print_json, print_text
lazy from tailgraph.api.table_files import validate_output_path


def vectors(
    run: RunArgument,
    output_path: Annotated[Path, Option("--output", metavar="FILE", help="A .parquet, .csv or .jsonl file to write.")],
    as_json: JsonOption = False,
) -> None:
    """Export each item's id and vector."""
    output_path = validate_output_path(output_path, "--output")
    item_count, dimension = open_model(run).export_item_vectors(output_path)
    if as_json:
        print_json({"output": str(output_path), "items": item_count, "dimension": dimension})
    else:
        print_text(f"Wrote {item_count:,} vectors of dimension {dimension} to {output_path}")
