"""The rows on interactions. Each function takes the command line's arguments, a `Trainer` and a `RowResult`."""

from functools import partial

import numpy as np

from benchmarks.accuracy.cache import lock_path
from benchmarks.accuracy.interaction_files import (
    copy_files,
    group_items_by_user,
    read_adjacency_file,
    read_atomic_file,
    read_kgat_item_ids,
    split_lastfm_fold,
    write_cold_item_split,
    write_movielens_split,
)
from benchmarks.accuracy.peer_results import add_movielens_peers, add_tfidf_peer
from benchmarks.accuracy.scoring import compute_user_recall, filter_targets, rank_items
from benchmarks.accuracy.training import run_tailgraph
from graphstore.errors import InputError

COLD_ONLY_MEASURE = "cold R@10 among the cold items"


def prepare_dataset(arguments, name, write_files, source_directory):
    """Return the directory `data/NAME` of the output, with the files of `write_files` and a current manifest."""
    directory = arguments.output / "data" / name
    with lock_path(directory):
        if not (directory / "dataset.toml").exists():
            directory.mkdir(exist_ok=True)
            write_files(source_directory, directory)
        run_tailgraph("init", directory, "--force")
    return directory


def load_lists(run, tail, targets):
    """Return the run's list for each user at `tail`, after checking that it held out only pairs of `targets`."""
    records = run.load_rankings([tail])[tail]
    for record in records:
        if not set(record["held_out"]) <= set(targets.get(record["user"], ())):
            raise InputError(f"{run.directory} has another test split than the benchmark for user {record['user']}.")
    return {record["user"]: record["items"] for record in records}


def score_lists(targets, cutoff, run, tail):
    """Return the recall of `run` at `tail`."""
    return {f"R@{cutoff}": compute_user_recall(load_lists(run, tail, targets), targets, cutoff)}


def add_both_tails(result, runs, score_run, published=None):
    """Add the metrics of `score_run(run, tail)` at tail 0, and at the default tail if every run has selected one."""
    result.add_runs(runs)
    result.add_measurements("tail 0", [score_run(run, 0) for run in runs], published)
    if all(run.default_tail is not None for run in runs):
        seed_metrics = [score_run(run, run.default_tail) | {"tail": run.default_tail} for run in runs]
        result.add_measurements("default tail", seed_metrics)


def measure_paper_preset(arguments, trainer, result):
    """Score AWING as its paper describes it, on fold 0 of the built-in dataset `lastfm`."""
    targets = group_items_by_user(split_lastfm_fold(arguments.data / "lastfm")[1])
    reference = {"R@20": ".337: BPRMF over five folds, by benchmarks.awing_accuracy"}
    add_both_tails(result, trainer.ensure_runs("name:lastfm", "paper"), partial(score_lists, targets, 20), reference)


def measure_lightkg_split(arguments, trainer, result):
    """Score the default model on LightKG's split of Last.FM."""
    directory = prepare_dataset(arguments, "lastfm-lightkg", copy_files, arguments.data / "lastfm-lightkg")
    targets = group_items_by_user(read_atomic_file(directory / "lastfm.test.inter"))
    runs = trainer.ensure_runs(directory)
    add_both_tails(result, runs, partial(score_lists, targets, 10), {"R@10": ".3053: AdaKG; .2976: LightKG"})


def measure_cikgrec_split(arguments, trainer, result):
    """Score the default model on CIKGRec's split of DBbook."""
    directory = prepare_dataset(arguments, "dbbook-cikgrec", copy_files, arguments.data / "dbbook-cikgrec")
    targets = group_items_by_user(read_adjacency_file(directory / "test.txt"))
    published = {"R@50": ".4642: CIKGRec, whose code selects the epoch on test data"}
    add_both_tails(result, trainer.ensure_runs(directory), partial(score_lists, targets, 50), published)


def score_cold_items(profiles, targets, cold_ids, run, tail):
    """Return the recalls of the cold targets, and the share of the other targets' recall that the cold items cost."""
    lists = load_lists(run, tail, targets)
    scores, user_ids, item_ids = run.compute_user_scores(tail)
    item_ids, is_cold = np.array(item_ids, object), np.array([item_id in cold_ids for item_id in item_ids])
    cold_lists, warm_lists = (
        rank_items(scores[:, is_ranked], user_ids, item_ids[is_ranked], targets, profiles)
        for is_ranked in (is_cold, ~is_cold)
    )
    cold_targets = filter_targets(targets, lambda item_id: item_id in cold_ids)
    warm_targets = filter_targets(targets, lambda item_id: item_id not in cold_ids)
    warm_recall, warm_only_recall = (compute_user_recall(each, warm_targets, 50) for each in (lists, warm_lists))
    return {
        COLD_ONLY_MEASURE: compute_user_recall(cold_lists, cold_targets, 10),
        "cold R@50": compute_user_recall(lists, cold_targets, 50),
        "other R@50": warm_recall,
        "other R@50 without the cold items": warm_only_recall,
        "relative cost to other R@50": 1 - warm_recall / warm_only_recall,
    }


def measure_cold_items(arguments, trainer, result):
    """Score the default model and TF-IDF cosine on CIKGRec's split, with a tenth of the items made cold."""
    directory = prepare_dataset(arguments, "dbbook-cold", write_cold_item_split, arguments.data / "dbbook-cikgrec")
    add_tfidf_peer(arguments, result, directory, COLD_ONLY_MEASURE)
    train, test = (read_adjacency_file(directory / f"{name}.txt") for name in ("train", "test"))
    cold_ids = set(read_kgat_item_ids(directory)) - set(train["item_id"])
    score_run = partial(score_cold_items, group_items_by_user(train), group_items_by_user(test), cold_ids)
    add_both_tails(result, trainer.ensure_runs(directory), score_run)


def measure_movielens(arguments, trainer, result):
    """Score the default model and the peers on each user's last fifth of MovieLens-100K's high ratings."""
    directory = prepare_dataset(arguments, "movielens", write_movielens_split, arguments.movielens)
    add_movielens_peers(arguments, result, directory)
    targets = group_items_by_user(read_atomic_file(directory / "ml-100k.test.inter"))
    add_both_tails(result, trainer.ensure_runs(directory), partial(score_lists, targets, 20))
