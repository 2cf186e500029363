"""Confidence intervals, paired tests and claim verdicts, checked against SciPy and known distributions."""

import numpy as np
import pytest
from scipy import stats

from models.metrics.statistics import Estimate, apply_holm_correction, estimate_by_jackknife
from models.studies.analysis.claims import evaluate_claims
from models.studies.study import Claim

UNIT_IDS = [f"u{index}" for index in range(400)]


def estimate_mean(gains):
    """Estimate the mean of `gains`, with one unit per value."""
    return Estimate.from_gains(gains, np.arange(len(gains)), UNIT_IDS)


def test_difference_matches_paired_t_test():
    baseline_gains, noise = np.random.default_rng(0).random((2, 60))
    system_gains = baseline_gains + 0.1 * noise - 0.04
    difference = estimate_mean(system_gains) - estimate_mean(baseline_gains)
    expected = stats.ttest_rel(system_gains, baseline_gains)
    assert difference.p_value == pytest.approx(expected.pvalue)
    assert difference.value + difference.margin == pytest.approx(expected.confidence_interval().high)
    assert (estimate_mean(baseline_gains) - estimate_mean(baseline_gains)).p_value == 1


def test_duplicate_rows_within_unit_do_not_narrow_interval():
    gains = np.random.default_rng(0).random(50)
    clustered = Estimate.from_gains(gains.repeat(7), np.arange(50).repeat(7), UNIT_IDS)
    assert clustered.margin == pytest.approx(estimate_mean(gains).margin)


def test_variance_between_repeats_widens_interval():
    gains = np.random.default_rng(0).random(400)
    identical_repeats, shifted_repeats = (
        Estimate.from_repeats([estimate_mean(gains + shift * seed) for seed in range(3)]) for shift in (0, 0.1)
    )
    assert identical_repeats.margin == pytest.approx(estimate_mean(gains).margin)
    assert shifted_repeats.margin > 4 * identical_repeats.margin


def test_jackknife_interval_has_nominal_coverage():
    def estimate_standard_deviation(values):
        return estimate_by_jackknife(lambda mask: {"sd": values[mask].std()}, np.arange(400), UNIT_IDS)["sd"]

    rng = np.random.default_rng(0)
    estimates = [estimate_standard_deviation(rng.normal(size=400)) for _ in range(150)]
    assert 0.9 < np.mean([abs(estimate.value - 1) < estimate.margin for estimate in estimates]) < 0.99


def test_holm_correction_matches_worked_example():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("metric", "system_mean", "baseline_means", "expected_verdict"),
    [
        ("recall@10", 0.5, [0.3, 0.4], "held"),
        ("recall@10", 0.5, [0.3, 0.499], "not shown"),
        ("recall@10", 0.5, [0.3, 0.499, 0.6], "did not hold"),
        ("gini@10", 0.5, [0.3], "did not hold"),
        ("delta_gap_niche@10", 0.2, [-0.5, 0.5], "held"),
        ("delta_gap_niche@10", -0.5, [0.2], "did not hold"),
    ],
)
def test_verdict_follows_significance_and_metric_direction(metric, system_mean, baseline_means, expected_verdict):
    noise = np.random.default_rng(0).normal(0, 0.1, (1 + len(baseline_means), 400))
    noise -= noise.mean(1, keepdims=True)
    estimates = {
        str(index): {metric: estimate_mean(noise[index] + mean)}
        for index, mean in enumerate([system_mean, *baseline_means])
    }
    claim = Claim(text="", system="0", beats=list(estimates)[1:], metrics=[metric])
    assert [result.verdict for result in evaluate_claims([claim], estimates)] == [expected_verdict]


@pytest.mark.parametrize(("unit_count", "expected"), [(1, 1), (2, 0.5), (6, 1 / 32)])
def test_constant_difference_has_p_value_of_sign_test(unit_count, expected):
    assert (estimate_mean(np.ones(unit_count)) - estimate_mean(np.zeros(unit_count))).p_value == expected
