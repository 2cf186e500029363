"""Means with confidence intervals, and paired tests.

A metric has two sources of variance: the sample of units (dialogues or users), and the repeat (seed or fold). An
`Estimate` records both, so that the difference of two estimates is paired by unit and by repeat.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from graphstore.snapshot import BoolArray, IntArray

CONFIDENCE_LEVEL = 0.95
_JACKKNIFE_GROUP_COUNT = 20


@dataclass(frozen=True)
class Estimate:
    """A metric's value in each repeat, and the influence of each unit on it. `a - b` is the paired difference."""

    repeat_values: NDArray[np.float64]  # [repeat_count]
    influence: "pd.Series[float]"  # each unit's or jackknife group's contribution to the error of `value`; sums to 0

    @classmethod
    def from_value(cls, value: float, influence: Mapping[str, float]) -> Self:
        """Create the estimate of one repeat. The parameters are the keys of `to_json`."""
        return cls(np.array([value], float), pd.Series(influence, dtype=float))

    @classmethod
    def from_gains(cls, gains: NDArray[np.float64], unit_indices: IntArray, unit_ids: Sequence[str]) -> Self:
        """Estimate the mean of `gains`, clustered by unit.

        `gains` and `unit_indices` are `[row_count]`, and row i belongs to the unit `unit_ids[unit_indices[i]]`.
        """
        mean, observed_units = float(gains.mean()), np.unique(unit_indices)
        influence_values = np.bincount(unit_indices, gains - mean)[observed_units] / len(gains)
        observed_ids = [unit_ids[unit] for unit in observed_units.tolist()]
        return cls.from_value(mean, dict(zip(observed_ids, influence_values.tolist(), strict=True)))

    @classmethod
    def from_repeats(cls, repeats: Sequence[Self]) -> Self:
        """Combine the estimates of several repeats. A unit's influence is 0 in a repeat that lacks the unit."""
        influence = pd.concat([repeat.influence for repeat in repeats], axis=1).sum(axis=1) / len(repeats)
        return cls(np.concatenate([repeat.repeat_values for repeat in repeats]), influence)

    def to_json(self) -> dict[str, Any]:
        """Return the mean and the influence values as a JSON-serializable dict."""
        return {"value": self.value, "influence": self.influence.to_dict()}

    @property
    def value(self) -> float:
        """The mean over the repeats."""
        return float(self.repeat_values.mean())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.repeat_values - other.repeat_values, self.influence.sub(other.influence, fill_value=0))

    def scale_by(self, factor: float) -> Self:
        """Return the estimate of the metric multiplied by `factor`."""
        return type(self)(self.repeat_values * factor, self.influence * factor)

    def _compute_standard_error(self) -> tuple[float, float]:
        """Return the standard error and its Welch-Satterthwaite degrees of freedom."""
        unit_count, repeat_count = len(self.influence), len(self.repeat_values)
        components = []  # the variance and degrees of freedom (df) of each source of variance
        if unit_count > 1:
            components.append((float(np.square(self.influence).sum()) * unit_count / (unit_count - 1), unit_count - 1))
        if repeat_count > 1:
            components.append((float(self.repeat_values.var(ddof=1)) / repeat_count, repeat_count - 1))
        total_variance = sum(variance for variance, _ in components) if components else np.nan
        degrees_of_freedom = (
            1 / sum((variance / total_variance) ** 2 / df for variance, df in components)
            if total_variance > 0
            else np.inf
        )
        return total_variance**0.5, degrees_of_freedom

    @property
    def margin(self) -> float:
        """The half-width of the confidence interval, or NaN if there is only one unit and one repeat."""
        standard_error, degrees_of_freedom = self._compute_standard_error()
        return float(standard_error * stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, degrees_of_freedom))

    @property
    def p_value(self) -> float:
        """The p-value of a two-sided t-test of the null hypothesis that the true value is 0."""
        standard_error, degrees_of_freedom = self._compute_standard_error()
        if not standard_error > 0:
            if np.isnan(standard_error) or self.value == 0:
                return 1.0
            # All observations are equal, which is likely in a small item group, so the sign test applies instead.
            return 2.0 ** (1 - max(len(self.influence), len(self.repeat_values)))
        return float(2 * stats.t.sf(abs(self.value) / standard_error, degrees_of_freedom))


def estimate_by_jackknife(
    compute_metrics: Callable[[BoolArray], Mapping[str, float]], unit_indices: IntArray, unit_ids: Sequence[str]
) -> dict[str, Estimate]:
    """Estimate metrics that are not means over rows, such as coverage, with a delete-a-group jackknife.

    `compute_metrics` takes a `[row_count]` mask of the rows to include, and `unit_indices` `[row_count]` indexes
    `unit_ids`. A unit's group is a hash of its id, so the groups are the same for every system.
    """
    digests = (hashlib.blake2b(unit_id.encode(), digest_size=4).digest() for unit_id in unit_ids)
    group_by_row = np.array([int.from_bytes(digest) % _JACKKNIFE_GROUP_COUNT for digest in digests])[unit_indices]
    full_sample_metrics, groups = compute_metrics(np.ones(len(unit_indices), bool)), np.unique(group_by_row)
    metrics_by_omitted_group = (
        {f"group {group}": compute_metrics(group_by_row != group) for group in groups} if len(groups) > 1 else {}
    )
    replicates = pd.DataFrame.from_dict(metrics_by_omitted_group, "index").reindex(columns=list(full_sample_metrics))
    influence_values = (replicates.mean() - replicates) * (1 - 1 / len(groups))
    return {
        name: Estimate(np.array([value], float), influence_values[name].dropna())
        for name, value in full_sample_metrics.items()
    }


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` in their input order, adjusted for multiple testing with Holm's step-down method."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1)).clip(max=1)
    return list(corrected.tolist())
