"""The rows on ReDial. Each function takes the command line's arguments, a `Trainer` and the `RowResult` to fill."""

from collections import Counter
from functools import cache

from benchmarks.accuracy.redial_files import read_redial_targets, render_manifest_without_extras
from benchmarks.accuracy.scoring import (
    compute_coverage,
    compute_paired_p_value,
    compute_target_recall,
    count_hits,
    filter_targets,
)
from graphstore.filesystem.atomic import write_atomically

DATASET_NAME = "redial-full"
TAIL_GRID = 0.25, 0.5, 0.75, 1.0
RECALL_MEASURES = {  # track, cutoff, and whether only the tail's targets count
    "all R@10": ("all", 10, False),
    "all R@50": ("all", 50, False),
    "new R@10": ("new", 10, False),
    "new R@50": ("new", 50, False),
    "tail R@50": ("new", 50, True),
}
PUBLISHED = {
    "all R@10": ".305: ReFICR (7B parameters), in its paper",
    "all R@50": ".532: ReFICR (7B parameters), in its paper",
    "new R@10": ".213: ReFICR, reproduced by Kostric and Balog",
    "new R@50": ".465: ReFICR, reproduced by Kostric and Balog",
}
PUBLISHED_FOR_PAPER_PRESET = {
    "all R@10": ".198: the log of HyCoRec's authors, on their split",
    "all R@50": ".385: the log of HyCoRec's authors, on their split",
}


@cache
def load_targets(data_directory):
    """Return the `RedialTargets` of the benchmark's dataset."""
    return read_redial_targets(data_directory / DATASET_NAME)


def select_measure_inputs(records, redial, track, cutoff, is_tail_only):
    """Return the lists, the targets and the cutoff of one of `RECALL_MEASURES`, for the records of rankings.jsonl."""
    lists = {(str(record["dialogue"]), record["turn"]): record[track] for record in records}
    excluded_ids = redial.head_item_ids if is_tail_only else ()
    return lists, filter_targets(redial.by_track[track], lambda item_id: item_id not in excluded_ids), cutoff


def score_rankings(records, redial):
    """Return the recalls and the coverage of the records of rankings.jsonl."""
    inputs = {name: select_measure_inputs(records, redial, *measure) for name, measure in RECALL_MEASURES.items()}
    recalls = {name: compute_target_recall(*measure_inputs) for name, measure_inputs in inputs.items()}
    return recalls | {"Coverage@10": compute_coverage(*inputs["new R@10"], redial.item_count)}


def list_operating_points(runs):
    """Return the tail of each of `runs`, by the name of the operating point. Validation data selects the default."""
    tails_by_point = {"tail 0": [0] * len(runs)}
    if None not in (default_tails := [run.default_tail for run in runs]):
        tails_by_point["default tail"] = default_tails
    return tails_by_point


def add_operating_points(arguments, result, runs, tails_by_point, published=None):
    """Score `runs` at the tails of each operating point. `published` applies to the point at tail 0."""
    redial, seed_metrics = load_targets(arguments.data), {name: [] for name in tails_by_point}
    for index, run in enumerate(runs):
        records_by_tail = run.load_rankings({tails[index] for tails in tails_by_point.values()})
        for name, tails in tails_by_point.items():
            seed_metrics[name].append(score_rankings(records_by_tail[tails[index]], redial))
            if not name.endswith(f"tail {tails[index]:g}"):
                seed_metrics[name][-1]["tail"] = tails[index]
    for name, metrics in seed_metrics.items():
        result.add_measurements(name, metrics, published if name == "tail 0" else None)


def measure_default_model(arguments, trainer, result):
    """Score the default model at tail 0, at its default tail and on `TAIL_GRID`, and one of its networks."""
    runs = result.add_runs(trainer.ensure_runs(arguments.data / DATASET_NAME))
    tails_by_point = list_operating_points(runs) | {f"tail {tail:g}": [tail] * len(runs) for tail in TAIL_GRID}
    add_operating_points(arguments, result, runs, tails_by_point, PUBLISHED)
    if all(network_metrics := [run.metrics["beside"].get("one network alone") for run in runs]):
        keys = {f"{track} R@{cutoff}": (track, f"recall@{cutoff}") for track in ("all", "new") for cutoff in (10, 50)}
        seed_metrics = [
            {name: metrics[track][key] for name, (track, key) in keys.items()} for metrics in network_metrics
        ]
        result.add_measurements("one network alone", seed_metrics, dict.fromkeys(keys, "from metrics.json"))


def compare_by_dialogue(record_pairs, redial):
    """Return the recall differences of each seed's pair of rankings, and a paired test's p-value for each measure.

    The test's unit is a dialogue, with its hits summed over the seeds.
    """
    seed_metrics, notes = [{} for _ in record_pairs], {}
    for name, measure in RECALL_MEASURES.items():
        differences = Counter()
        for metrics, record_pair in zip(seed_metrics, record_pairs, strict=True):
            inputs, default_inputs = (select_measure_inputs(records, redial, *measure) for records in record_pair)
            metrics[name] = compute_target_recall(*inputs) - compute_target_recall(*default_inputs)
            default_hits = count_hits(*default_inputs)
            for key, hit_count in count_hits(*inputs).items():
                differences[key[0]] += hit_count - default_hits[key]
        notes[name] = f"p = {compute_paired_p_value(list(differences.values())):.2g}, paired by dialogue"
    return seed_metrics, notes


def measure_without_graph(arguments, trainer, result):
    """Score the model without the graph and the hyperedges, and test its difference from the default model."""
    dataset = arguments.data / DATASET_NAME
    runs = result.add_runs(trainer.ensure_runs(dataset, assignments=["graph=false"]))
    add_operating_points(arguments, result, runs, list_operating_points(runs))
    default_runs = {run.seed: run for run in trainer.ensure_runs(dataset)}
    record_pairs_by_point = {}
    for run_pair in ((run, default_runs[run.seed]) for run in runs if run.seed in default_runs):
        for name, tails in list_operating_points(run_pair).items():
            record_pair = [run.load_rankings([tail])[tail] for run, tail in zip(run_pair, tails, strict=True)]
            record_pairs_by_point.setdefault(name, []).append(record_pair)
    for name, record_pairs in record_pairs_by_point.items():
        result.add_measurements(
            f"{name}, minus the default", *compare_by_dialogue(record_pairs, load_targets(arguments.data))
        )


def measure_without_extras(arguments, trainer, result):
    """Score the default model without the item details and the reviews, which are not part of ReDial."""
    manifest_path = arguments.output / "data" / "redial-plain" / "dataset.toml"
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(manifest_path) as temporary_path:
        manifest_text = render_manifest_without_extras(arguments.data / DATASET_NAME, manifest_path.parent.name)
        temporary_path.write_text(manifest_text, encoding="utf-8")
    runs = result.add_runs(trainer.ensure_runs(manifest_path.parent))
    add_operating_points(arguments, result, runs, list_operating_points(runs))


def measure_paper_preset(arguments, trainer, result):
    """Score HyCoRec as its paper describes it."""
    runs = result.add_runs(trainer.ensure_runs(arguments.data / DATASET_NAME, "paper"))
    add_operating_points(arguments, result, runs, {"tail 0": [0] * len(runs)}, PUBLISHED_FOR_PAPER_PRESET)
