"""Writing of a study's report directory."""

import re
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from models.metadata.results import write_text_atomically
from models.studies.analysis.types import StudyResult
from models.studies.metric_labels import get_metric_description
from tailgraph.reports import tables
from tailgraph.reports.plots import render_svg

_TABLE_RENDERERS = {"csv": tables.render_csv, "md": tables.render_markdown, "tex": tables.render_latex}


def write_report(study_result: StudyResult, output_directory: Path) -> Path:
    """Write the report of `study_result` to `output_directory`, and return the path of report.html.

    Each table and plot is also written to a separate file, named after its section and numbered within that section.
    """
    file_contents, section_svgs = {"outcome.json": study_result.model_dump_json()}, []
    for section_number, section in enumerate(study_result.sections, 1):
        stem = "-".join([str(section_number), *re.findall(r"[a-z0-9]+", section.title.lower())[:4]])
        section_svgs.append([Markup(render_svg(plot)) for plot in section.plots])
        file_contents |= {
            f"{stem}-plot-{number}.svg": str(svg) for number, svg in enumerate(section_svgs[-1], 1)
        } | section.files
        for number, table in enumerate(section.tables, 1):
            file_contents |= {
                f"{stem}-table-{number}.{extension}": render(table) for extension, render in _TABLE_RENDERERS.items()
            }
    metric_names = dict.fromkeys(
        name for section in study_result.sections for table in section.tables for name in table.metrics
    )
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string((files("tailgraph.reports") / "report.html").read_text(encoding="utf-8"))
    template_functions = {
        "get_metric_description": get_metric_description,
        "format_interval": tables.format_interval,
        "is_significant": tables.is_significant,
    }
    file_contents["report.html"] = template.render(
        study_result=study_result, section_svgs=section_svgs, metric_names=metric_names, **template_functions
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, text in file_contents.items():
        write_text_atomically(output_directory / name, text)
    return output_directory / "report.html"
