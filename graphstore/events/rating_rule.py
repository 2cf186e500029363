"""The rule that gives a posted rating its sign. ETL derives it from a dataset's files, and saves it for serving."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from graphstore.errors import InputError
from graphstore.filesystem.atomic import write_atomically
from graphstore.filesystem.format_versions import check_format
from graphstore.readers.catalogue.rating_weights import Scale, weigh_ratings

_FORMAT = 1
DEFAULT_SCALE = (1.0, 5.0)


class RatingRule(NamedTuple):
    """A dataset's `rating_scale`, `unrated` and `split.min_rating`."""

    scale: Scale | None = None  # None if the files have no ratings
    unrated: float | None = None
    min_rating: float | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the rule that `save` wrote to `path`, or return the default if there is none."""
        try:
            values = json.loads(path.read_bytes())
        except FileNotFoundError:
            return cls()
        check_format(path, values["format"], _FORMAT)
        scale = values["scale"]
        return cls((scale[0], scale[1]) if isinstance(scale, list) else scale, values["unrated"], values["min_rating"])

    def save(self, path: Path) -> None:
        """Write the rule to `path`, unless `load` already returns it."""
        if self != self.load(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps({"format": _FORMAT} | self._asdict()), encoding="utf-8")

    def validate_ratings(self, ratings: Iterable[float | None]) -> None:
        """Raise InputError if one of `ratings`, which has an entry for each record, is outside the dataset's scale."""
        if not isinstance(self.scale, tuple):
            return
        lowest, highest = self.scale
        for index, rating in enumerate(ratings):
            if rating is not None and rating != self.unrated and not lowest <= rating <= highest:
                raise InputError(
                    f"The record at index {index} is invalid: the rating {rating:g} is outside the dataset's scale, "
                    f"{lowest:g} to {highest:g}. For a like or a dislike, set `kind` instead."
                )

    def compute_weight(self, rating: float | None) -> float | None:
        """Return the weight that `rating` has in a file, or None if it is no rating."""
        return None if rating is None else _compute_weight(self, rating)


@lru_cache(2**12)
def _compute_weight(rule: RatingRule, rating: float) -> float | None:
    weight = float(weigh_ratings(np.array(rating), rule.scale or DEFAULT_SCALE, rule.unrated, rule.min_rating))
    return None if math.isnan(weight) else weight
