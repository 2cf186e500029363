"""Convert numeric ratings to signed weights. The module imports no pandas, because serving uses it too."""

from typing import Literal

import numpy as np

DISLIKE_WEIGHT = -1.0

type Scale = tuple[float, float] | Literal["count"]


def weigh_ratings(
    numbers: np.ndarray, scale: Scale | None, unrated: float | None, min_rating: float | None
) -> np.ndarray:
    """Return each weight: above 0 if positive, below 0 for a dislike, 0 if neither, and NaN if it is no rating."""
    is_unrated = numbers == unrated
    is_dislike = (numbers < (sum(scale) / 2 if isinstance(scale, tuple) else 0)) & ~is_unrated
    is_positive = (numbers > 0) & ~is_dislike
    if min_rating is not None:
        is_positive = numbers >= min_rating
        is_unrated &= is_positive
    return np.select(
        [np.isnan(numbers) | is_unrated, is_positive, is_dislike],
        [np.nan, np.where(numbers > 0, numbers, 1), np.where(numbers < 0, numbers, DISLIKE_WEIGHT)],
    )
