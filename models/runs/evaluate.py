"""Evaluate a ranker on its reported split, and write a run's metrics.json and rankings.jsonl."""

import logging
from pathlib import Path
from typing import Any

from graphstore.filesystem.atomic import stage_files
from graphstore.snapshot.types import SPLITS
from models.interfaces.recommender import Scorer
from models.metadata.plan import check_tail
from models.metadata.results import read_metrics, write_json, write_json_lines
from models.metrics.accuracy import compute_sampling_margins, compute_user_gains
from models.ranking.evaluator import Evaluator
from models.ranking.hycorec_ranker import HyCoRecRanker
from models.ranking.ranker import Ranker
from models.runs.reply_evaluation import evaluate_replies
from models.runs.run import Run, load_run_snapshot
from models.tensors.device import choose_device

log = logging.getLogger(__name__)


def evaluate_run(
    run_directory: Path, tail: float | None = None, device: str = "auto", *, all_users: bool = False
) -> dict[str, Any]:
    """Evaluate a finished run again, update its files and return the metrics. `tail` defaults to the run's.

    `all_users` overrides the option `evaluation_users`.
    """
    check_tail(tail)
    previous_metrics = read_metrics(run_directory)
    previous_metrics.pop("sample", None)
    run = Run.load(run_directory, choose_device(device), load_run_snapshot(run_directory))
    with stage_files(run_directory) as output_directory:  # so that the rankings and the metrics always agree
        tail = run.tail if tail is None else tail
        metrics = previous_metrics | evaluate_ranker(output_directory, run.ranker, tail, all_users=all_users)
        write_json(output_directory / "metrics.json", metrics)
    return metrics


def evaluate_ranker(
    output_directory: Path, ranker: Ranker[Any], tail: float, *, with_variants: bool = True, all_users: bool = False
) -> dict[str, Any]:
    """Write rankings.jsonl and, if there is a reply network, replies.jsonl. Return the metrics.

    The key `beside` holds the metrics of the comparison systems, all without a tail penalty. Those of
    `build_variant_scorers` can cost more than all the others, and are included only `with_variants`. The key
    `sample` is present if the option `evaluation_users` limits the users, which it does not with `all_users`.
    """
    model, split = ranker.plan.model, ranker.reported_split
    log.info("Evaluating")
    samples = ranker.select_samples(split)
    evaluator = ranker.build_evaluator(split, samples=samples if all_users else ranker.subsample_users(samples))
    rankings_by_tail = evaluator.rank_items_by_tail(ranker.scores, {tail, 0})
    rankings = rankings_by_tail[tail]
    write_json_lines(output_directory / "rankings.jsonl", ranker.iter_ranking_records(evaluator, rankings))
    metrics: dict[str, Any] = {"model": model, "split": SPLITS[split], "tail": tail}
    metrics |= evaluator.compute_metrics(rankings)
    if len(evaluator.samples) < len(samples):
        margins = compute_sampling_margins(compute_user_gains(rankings["new"], evaluator.targets["new"]), len(samples))
        metrics["sample"] = {"users": len(evaluator.samples), "all_users": len(samples), "margins": margins}
    if isinstance(ranker, HyCoRecRanker) and ranker.reply_generator:
        log.info("Generating replies")
        metrics["replies"] = evaluate_replies(output_directory / "replies.jsonl", ranker, split, tail)

    systems: dict[str, tuple[Evaluator, Scorer]] = {}
    if len(ranker.members) > 1 or ranker.blend:
        systems["one network alone"] = evaluator, ranker.get_networks()[0].scores
    systems |= ranker.build_variant_scorers(split, evaluator) if with_variants else {}
    systems |= {name: (evaluator, scorer) for name, scorer in ranker.get_baseline_scorers().items() if name != model}
    comparisons = {f"{model}, tail 0": evaluator.compute_metrics(rankings_by_tail[0])} if tail else {}
    comparisons |= {
        name: system_evaluator.compute_metrics(system_evaluator.rank_items(scorer))
        for name, (system_evaluator, scorer) in systems.items()
    }
    return metrics | {"beside": comparisons}
