"""Parse the `rating` column of an interaction file, infer its scale, and convert it to weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.catalogue.rating_weights import DISLIKE_WEIGHT as DISLIKE_WEIGHT
from graphstore.readers.catalogue.rating_weights import Scale, weigh_ratings
from graphstore.readers.catalogue.vocabulary import (
    Kind,
    get_status_kinds,
    get_words,
    has_file_name_word,
    infer_file_kind,
    normalize_word,
)
from graphstore.readers.diagnostics import SourceLocation, get_diagnostics
from graphstore.readers.rows.columns import format_ignore_hint, matches_alias
from graphstore.readers.rows.invalid_rows import reject_rows

WEIGHT_BY_OPINION = {Kind.LIKE: 1.0, Kind.NEUTRAL: 0.0, Kind.DISLIKE: DISLIKE_WEIGHT}

_STAR_SCALE = (1.0, 5.0)
_SCALE_MAXIMA = (5, 10, 20, 100)
_MAX_SMALL_SAMPLE = 20  # so few ratings may lack the upper end of their scale
_UNIT_PATTERN = (
    r"(?i)\s*(?:(?:/|(?:out )?of)\s*(5|10|20|100))?\s*(?:stars?|%)?$"  # of `4/5`, `4 out of 5 stars` or `80%`
)
_SCALE_HINT = 'rating_scale = [lowest, highest] or "count" on this source'


class Ratings(NamedTuple):
    """A parsed `rating` column. Each series is NaN in the rows to which it does not apply."""

    name: str  # in the header
    numbers: pd.Series[float]
    word_weights: pd.Series[float]  # of cells such as `like` or `false`
    maximum: float | None  # of the scale, if the cells state it, as in `4/5`


class RatingScale(NamedTuple):
    """The values of `rating_scale` and `unrated` for a source."""

    scale: Scale | None  # None if the ratings are ambiguous, or if there are none
    unrated: float | None = None
    assumption: str = ""  # set if the ratings allow another reading


def parse_ratings(source: Source, cells: pd.Series[str], name: str) -> Ratings:
    """Parse `cells` as numbers, accepting a decimal comma, or as words for a like or a dislike."""
    codes, values = pd.factorize(cells)
    texts = pd.Series(values)
    maxima = texts.str.extract(_UNIT_PATTERN, expand=False).dropna().astype("float64").unique()
    if len(maxima) <= 1:  # ratings on different scales are not comparable, and so are invalid
        texts = texts.str.replace(_UNIT_PATTERN, "", regex=True)
    texts = texts.mask(texts.str.fullmatch("[★⭐\ufe0f]+☆*"), texts.str.count("[★⭐]").astype("str"))
    numbers = np.array(pd.to_numeric(texts.str.replace(",", "."), errors="coerce"), np.float64)
    numbers[np.isinf(numbers)] = np.nan
    weight_by_word = {word: WEIGHT_BY_OPINION.get(kind, np.nan) for word, kind in get_status_kinds().items()}
    weight_by_word |= dict.fromkeys(get_words("true"), 1.0) | dict.fromkeys(get_words("false") - {""}, DISLIKE_WEIGHT)
    word_weights = np.full(len(values), np.nan)
    word_weights[np.isnan(numbers)] = [
        weight_by_word.get(normalize_word(value), np.nan) for value in values[np.isnan(numbers)]
    ]
    if is_count_column(source, name):  # `clicked` is false for no click, and not for a dislike
        numbers, word_weights = np.fmax(numbers, word_weights.clip(0)), np.full(len(values), np.nan)
    is_invalid = np.isnan(numbers) & np.isnan(word_weights) & (values != "")
    if "rating" in source.columns or matches_alias(name, "rating") or (values[~is_invalid] != "").any():
        is_ambiguous = np.asarray(values.str.fullmatch(r"[1-9]\d{0,2},\d{3}"))
        message = "the comma in the rating {} may be a thousands or a decimal separator"
        reject_rows(source, cells, pd.Series(is_ambiguous[codes], cells.index), message)
        message = f"the rating {{}} is not a number. {format_ignore_hint('rating')}"
        reject_rows(source, cells, pd.Series(is_invalid[codes], cells.index), message)
    maximum = float(maxima[0]) if len(maxima) == 1 else None
    return Ratings(name, pd.Series(numbers[codes], cells.index), pd.Series(word_weights[codes], cells.index), maximum)


def is_count_column(source: Source, name: str) -> bool:
    """Return whether the `rating` column of `source`, which has the header `name`, contains counts."""
    if source.rating_scale:
        return source.rating_scale == "count"
    file_name = source.path.name
    if matches_alias(name, "rating") and has_file_name_word(file_name, "counts"):
        return not has_file_name_word(file_name, "ratings")
    return matches_alias(name, "{count}", "{quantity}", "{mapped_count}") and not matches_alias(
        name, "*rating", "*stars"
    )


def has_more_than_likes(ratings: Ratings | None) -> bool:
    """Return whether a source with `ratings` shows that the dataset is not one list of ones and zeros."""
    return ratings is None or bool(ratings.numbers.isna().all() or ratings.numbers.max() > 1)


def pool_split_ratings(all_ratings: Sequence[Ratings | None], splits: Sequence[str | None]) -> list[Ratings | None]:
    """Give each file that has a split the numbers of all such files, so that they all get the same scale."""
    parts = [ratings for ratings, split in zip(all_ratings, splits, strict=True) if ratings and split]
    return [
        ratings._replace(numbers=pd.concat([part.numbers for part in parts if part.name == ratings.name]))
        if ratings and split
        else ratings
        for ratings, split in zip(all_ratings, splits, strict=True)
    ]


def infer_rating_scale(source: Source, ratings: Ratings, has_other_feedback: bool) -> RatingScale:
    """Return the scale of `ratings`, keeping the values that `source` sets.

    `has_other_feedback` tells whether `has_more_than_likes` holds for another source, such as a file of orders.
    """
    if is_count_column(source, ratings.name):
        return RatingScale("count", source.unrated)
    counts = ratings.numbers.value_counts().sort_index()
    unrated, assumption = source.unrated, ""
    if unrated is None and not source.rating_scale and _is_lowest_value_unrated(source, counts):
        unrated = float(counts.index[0])
        assumption = f"{unrated:g} marks an interaction without a rating"
    counts = counts[counts.index != unrated]
    if source.rating_scale or counts.empty:
        return RatingScale(source.rating_scale, unrated)
    if ratings.maximum:
        return RatingScale((min(float(counts.index[0]), 1.0), ratings.maximum), unrated, assumption)
    inferred = _infer_bounds(source, ratings.name, counts, has_other_feedback)
    return RatingScale(inferred.scale, unrated, assumption or inferred.assumption)


def _is_lowest_value_unrated(source: Source, counts: pd.Series[int]) -> bool:
    """Return whether the lowest value is a placeholder: a lone -1, or a 0 that is in orders or is very frequent."""
    values = counts.index.to_numpy()
    if len(values) < 2 or values[1] <= 0 or not 4 <= values[-1] <= 10:
        return False
    low_count = counts[(values > 0) & (values < (3 if values[-1] <= 5 else 5.5))].sum()
    is_frequent = counts.iloc[0] > max(low_count, 2, counts.sum() / 5)
    return bool(values[0] == -1 or (values[0] == 0 and (is_frequent or has_file_name_word(source.path.name, "orders"))))


def _infer_bounds(source: Source, name: str, counts: pd.Series[int], has_other_feedback: bool) -> RatingScale:
    """Infer the scale from `counts`, the number of rows for each distinct rating in ascending order."""
    lowest, highest, total = float(counts.index[0]), float(counts.index[-1]), counts.sum()
    median, upper_decile = counts.index[np.searchsorted(counts.cumsum(), [total / 2, total * 0.9])]
    is_small, is_stars = total <= _MAX_SMALL_SAMPLE, matches_alias(name, "{stars}")
    is_feedback = matches_alias(name, "{feedback}", "label") or infer_file_kind(source.path.name) == Kind.LIKE
    if lowest < 0:
        return RatingScale((-max(-lowest, highest), max(-lowest, highest)))
    if highest <= 1 and not is_stars:
        if lowest > 0 and not np.allclose(counts.index * 5, np.round(counts.index * 5)):  # not stars divided by 5
            return RatingScale("count", None, "the values are fractions")
        if lowest < 1 or is_feedback:
            return RatingScale((0.0, 1.0))
        return RatingScale(_STAR_SCALE if is_small and has_other_feedback else (0.0, 1.0), None, "every rating is 1")

    maximum = next((maximum for maximum in _SCALE_MAXIMA if highest <= maximum), None)
    if maximum is None or (maximum > 10 and median < maximum / 3):
        has_outliers = median >= 3 and upper_decile <= 10 and counts.get(1, 0) < total / 5  # a typing error, like 55
        return RatingScale(None) if has_outliers else RatingScale("count", None, f"the values reach {highest:g}")
    if maximum > 10 and (np.round(counts.index * 100) % 10).any():
        return RatingScale("count", None, "the values have two decimals, like prices")
    if highest == 7 and not is_small:  # so many ratings out of 10 would include a higher one
        maximum = 7
    scale = (0.0 if lowest == 0 or maximum > 10 else 0.5 if lowest < 1 else 1.0, float(maximum))
    scale = (min(scale[0], lowest), scale[1])
    if is_stars:
        return RatingScale(scale)
    has_many_top_ratings = highest == maximum and counts.iloc[-1] >= total / 10  # counts thin out instead
    if highest <= 3 or (median <= 1 and not has_many_top_ratings):  # few poor ratings, a short scale or small counts
        is_plausible = is_small and (has_other_feedback or highest >= 3)
        return RatingScale(scale, None, "the values are low") if is_plausible else RatingScale(None)
    if lowest == 0:
        return RatingScale(scale, None, "0 is the lowest rating, unless you set `unrated = 0`")
    return RatingScale(scale, None, f"the highest rating is {highest:g}" if highest < 0.8 * maximum else "")


def report_assumption(source: Source, name: str, rating_scale: RatingScale) -> None:
    """Record the scale of the column `name`, with a note if it is one of several possible readings."""
    if rating_scale.scale:
        get_diagnostics().rating_scales.append((rating_scale.scale, rating_scale.unrated))
    if rating_scale.assumption and (scale := rating_scale.scale):
        reading = "counts" if scale == "count" else f"ratings from {scale[0]:g} to {scale[1]:g}"
        SourceLocation(source.path).report_note(
            f"`{name}` is read as {reading} ({rating_scale.assumption}). To change that, set {_SCALE_HINT}."
        )


def report_ambiguous_scale(source: Source, ratings: Ratings) -> None:
    """Report the error that the scale of `ratings` cannot be inferred."""
    SourceLocation(source.path).report_error(
        f"`{ratings.name}` has values from {ratings.numbers.min():g} to {ratings.numbers.max():g}, and their "
        f"distribution does not tell which are dislikes. Set {_SCALE_HINT}."
    )


def compute_weights(
    source: Source, ratings: Ratings, rating_scale: RatingScale, min_rating: float | None
) -> pd.Series[float]:
    """Return each row's weight: above 0 if positive, below 0 for a dislike, 0 if neither, and NaN without a rating."""
    scale, numbers = rating_scale.scale, ratings.numbers
    is_unrated = numbers == rating_scale.unrated
    if scale is None and min_rating is None and (numbers.notna() & ~is_unrated).any():
        report_ambiguous_scale(source, ratings)
    if isinstance(scale, tuple):
        is_outside = ((numbers < scale[0]) | (numbers > scale[1])) & ~is_unrated
        message = (
            f"the rating {{}} is outside rating_scale = [{scale[0]:g}, {scale[1]:g}]. Change that, or set `unrated`"
        )
        reject_rows(source, numbers[is_outside].astype("str"), is_outside[is_outside], message)
    min_rating = None if matches_alias(ratings.name, "{feedback}") else min_rating
    weights = weigh_ratings(numbers.to_numpy(), scale, rating_scale.unrated, min_rating)
    return pd.Series(np.where(np.isnan(weights), ratings.word_weights, weights), numbers.index)
