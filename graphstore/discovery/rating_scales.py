"""Write the inferred rating scales into the manifest, so that later rows cannot change the meaning of earlier ones."""

from graphstore.discovery.file_types import DetectedSource
from graphstore.readers.catalogue.ratings import (
    Ratings,
    has_more_than_likes,
    infer_rating_scale,
    parse_ratings,
    pool_split_ratings,
    report_ambiguous_scale,
    report_assumption,
)
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.readers.rows.table import read_table

_MAX_FILE_BYTES = 2**22  # a larger file is slow to read, and has enough rows to give the same scale at each ingest


def add_rating_scales(sources: list[DetectedSource]) -> None:
    """Set `rating_scale` and `unrated` in the options of each of `sources` that has numeric ratings and no scale."""
    if any("split" in source.options and source.path.stat().st_size > _MAX_FILE_BYTES for source in sources):
        sources = [source for source in sources if "split" not in source.options]  # ingest infers one scale for all
    splits = [source.options.get("split") for source in sources]
    all_ratings = pool_split_ratings(list(map(_read_ratings, sources)), splits)
    for source, ratings in zip(sources, all_ratings, strict=True):
        if ratings is None or ratings.numbers.isna().all():
            continue
        has_other_feedback = any(has_more_than_likes(other) for other in all_ratings if other is not ratings)
        reading_source = source.build_source()
        inferred = infer_rating_scale(reading_source, ratings, has_other_feedback)
        report_assumption(reading_source, ratings.name, inferred)
        if inferred.unrated is not None:
            source.options["unrated"] = _format_number(inferred.unrated)
        if inferred.scale is None:
            report_ambiguous_scale(reading_source, ratings)
        elif inferred.scale == "count":
            source.options["rating_scale"] = "count"
        else:
            source.options["rating_scale"] = list(map(_format_number, inferred.scale))


def _read_ratings(source: DetectedSource) -> Ratings | None:
    name = source.columns.get("rating")
    if not name or "rating_scale" in source.options or source.path.stat().st_size > _MAX_FILE_BYTES:
        return None
    reading_source = source.build_source().model_copy(update={"columns": {"rating": name}})
    with collect_diagnostics(Diagnostics(continue_on_error=True)):  # `check` reports the invalid rows
        return parse_ratings(reading_source, read_table(reading_source, [], ["rating"])["rating"], name)


def _format_number(value: float) -> float:
    return int(value) if value.is_integer() else value
