"""The stages of a run, in order: fit, evaluate on held-out data, and fit the served model on all data."""

from pathlib import Path
from typing import Any

from graphstore.snapshot import Snapshot
from models.metadata.results import write_json
from models.ranking.ranker import Ranker
from models.runs.evaluate import evaluate_ranker
from models.runs.fitting import fit_ranker
from models.runs.model_contract import check_contract
from models.runs.run import EVALUATED_WEIGHTS, SERVED_WEIGHTS, make_ranker, save_data, save_weights
from models.runs.served_model import fit_served_model, get_served_options, needs_served_model
from models.runs.warm_fitting import continue_evaluated_model, continue_served_model
from models.runs.warm_start import WarmStart


def run_stages(
    run_directory: Path, ranker: Ranker[Any], snapshot: Snapshot, warm_start: WarmStart | None = None
) -> dict[str, Any]:
    """Fit `ranker`, write the run's data, weights and metrics, and return the keys of run.json that describe the fit.

    The key `served` is present if the served model is a second one, and the key `origin` if there is a `warm_start`.
    """
    checkpoint_directory, plan = run_directory / "checkpoints", ranker.plan
    if warm_start:
        result = continue_evaluated_model(ranker, warm_start, checkpoint_directory)
    else:
        result = fit_ranker(ranker, checkpoint_directory)
    record = {"chosen": result.get_settings(), "epochs": result.log}
    record |= {"origin": warm_start.origin} if warm_start else {}
    if plan.model_entry.source_digest:
        check_contract(ranker, make_ranker(snapshot, plan))
    save_data(run_directory, snapshot)
    metrics = evaluate_ranker(run_directory, ranker, result.tail, with_variants=not warm_start)
    write_json(run_directory / "metrics.json", metrics if warm_start else metrics | {"validation": result.validation})
    if not needs_served_model(ranker, snapshot):
        save_weights(run_directory / SERVED_WEIGHTS, ranker)
        return record

    save_weights(run_directory / EVALUATED_WEIGHTS, ranker)
    checkpoint_directory /= "served"
    if warm_start:
        served_ranker, served_result = continue_served_model(snapshot, ranker, warm_start, checkpoint_directory)
    else:
        served_ranker, served_result = fit_served_model(snapshot, ranker, result, checkpoint_directory)
    save_weights(run_directory / SERVED_WEIGHTS, served_ranker)
    logs = result.log | {f"served {stage}": epoch_log for stage, epoch_log in served_result.log.items()}
    served = {"options": get_served_options(plan), "chosen": served_result.get_settings()}
    return record | {"epochs": logs, "served": served}
