"""Build tables of estimates and of their paired differences, and test a study's claims."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from models.metrics.statistics import CONFIDENCE_LEVEL, Estimate, apply_holm_correction
from models.studies.analysis.types import ClaimResult, Interval, Table
from models.studies.metric_labels import get_metric_description
from models.studies.study import Claim

Estimates = dict[str, dict[str, Estimate]]  # by system name, then by metric name


def aggregate_repeats(repeats: Sequence[Mapping[str, Any]], metric_names: Iterable[str]) -> dict[str, Estimate]:
    """Combine the JSON estimates of `repeats` into one estimate per metric, omitting metrics that a repeat lacks."""
    common_names = [name for name in metric_names if all(name in repeat for repeat in repeats)]
    return {
        name: Estimate.from_repeats([Estimate.from_value(**repeat[name]) for repeat in repeats])
        for name in common_names
    }


def build_estimate_table(caption: str, estimates: Estimates, row_header: str = "system") -> Table:
    """Return a table of confidence intervals, with one row per system and one column per metric."""
    rows = {
        system: {metric: Interval.from_estimate(estimate) for metric, estimate in row.items()}
        for system, row in estimates.items()
    }
    return Table(caption=caption, head=row_header, rows=rows)


def build_difference_table(
    estimates: Estimates, pairs: Iterable[tuple[str, str]], caption: str, name_template: str = "{} − {}"
) -> Table:
    """Return a table of `system - reference` for each pair in `pairs`, with p-values Holm-corrected over all cells.

    `name_template` formats a row's name from the two system names.
    """
    differences = {
        (name_template.format(system, reference), metric): estimates[system][metric] - estimates[reference][metric]
        for system, reference in pairs
        for metric in estimates[system]
        if metric in estimates[reference]
    }
    p_values = apply_holm_correction([difference.p_value for difference in differences.values()])
    rows: dict[str, dict[str, Interval]] = {}
    for ((row_name, metric), difference), p_value in zip(differences.items(), p_values, strict=True):
        rows.setdefault(row_name, {})[metric] = Interval.from_estimate(difference, p_value)
    return Table(caption=caption, head="difference", rows=rows)


def _orient_estimate(estimate: Estimate, metric_name: str) -> Estimate:
    """Return `estimate` with the sign at which higher values are better."""
    sign_by_direction = {"high": 1, "low": -1, "zero": -np.sign(estimate.value)}
    return estimate.scale_by(sign_by_direction[get_metric_description(metric_name).best])


def evaluate_claims(claims: Iterable[Claim], estimates: Estimates) -> list[ClaimResult]:
    """Test each claim with one paired test per baseline and metric, Holm-corrected within the claim.

    The verdict is "held" if every difference is significant in the claim's favour, "did not hold" if any is
    significant against it, and otherwise "not shown". A claim for which `estimates` allows no test is omitted.
    """
    results = []
    for claim in claims:
        system_estimates = estimates.get(claim.system, {})
        tests = [
            (baseline, metric)
            for baseline, metric in product(claim.beats, claim.metrics)
            if metric in system_estimates.keys() & estimates.get(baseline, {})
        ]
        differences = [
            _orient_estimate(system_estimates[metric], metric) - _orient_estimate(estimates[baseline][metric], metric)
            for baseline, metric in tests
        ]
        if not differences:
            continue
        p_values = np.array(apply_holm_correction([difference.p_value for difference in differences]))
        # Per test: 1 if it is significant in the claim's favour, -1 if it is significant against it, otherwise 0.
        signs = np.sign([difference.value for difference in differences]) * (p_values < 1 - CONFIDENCE_LEVEL)
        strengths = [np.sign(difference.value) / max(difference.p_value, 1e-300) for difference in differences]
        baseline, metric = tests[min(range(len(tests)), key=lambda index: strengths[index])]
        label, _, _, decimals = get_metric_description(metric)
        system_value, baseline_value = system_estimates[metric].value, estimates[baseline][metric].value
        values = f"{system_value:.{decimals}f} against {baseline_value:.{decimals}f}"
        counts = f"Of {len(tests)} tests, {(signs > 0).sum()} are significant for it and {(signs < 0).sum()} against. "
        evidence = f"{counts + 'The weakest: ' if len(tests) > 1 else ''}{label} {values} ({claim.system}; {baseline})."
        claim_status: Any = ("did not hold", "not shown", "held")[int(signs.min()) + 1]
        results.append(ClaimResult(claim=claim.text, verdict=claim_status, evidence=evidence))
    return results
