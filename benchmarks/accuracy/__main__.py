"""Train and score the accuracy table: `python -m benchmarks.accuracy --data DIRECTORY --movielens DIRECTORY`.

Models are trained by the `tailgraph` command, and their rankings are scored against the source files by this package.
The tables are printed as Markdown, and each row is written to OUTPUT/results/ROW.json.

OUTPUT is a workspace. A run in OUTPUT/runs is reused, or resumed, if it has the same snapshot, model, seed and options,
so one that `python -m models.train` made on another host can be copied there. Several processes can share OUTPUT.
A change to the code invalidates nothing: delete OUTPUT/runs, OUTPUT/rankings or OUTPUT/peers to compute them again.
"""

import argparse
import logging
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from benchmarks.accuracy import dialogue_rows, interaction_rows
from benchmarks.accuracy.cache import write_json
from benchmarks.accuracy.results import RowResult, format_results
from benchmarks.accuracy.training import MissingRunsError, Trainer
from graphstore.errors import InputError

log = logging.getLogger(__name__)

ROWS = {
    "redial": dialogue_rows.measure_default_model,
    "redial-no-graph": dialogue_rows.measure_without_graph,
    "redial-plain": dialogue_rows.measure_without_extras,
    "redial-paper": dialogue_rows.measure_paper_preset,
    "lastfm-paper": interaction_rows.measure_paper_preset,
    "lastfm-lightkg": interaction_rows.measure_lightkg_split,
    "dbbook-cikgrec": interaction_rows.measure_cikgrec_split,
    "dbbook-cold": interaction_rows.measure_cold_items,
    "movielens": interaction_rows.measure_movielens,
}


def resolve_path(text):
    """Return `text` as an absolute path."""
    return Path(text).expanduser().resolve()


def parse_arguments():
    """Return the validated command line. Without --movielens, the default rows exclude `movielens`."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    data_help = "the parent of redial-full (with a dataset.toml), lastfm, lastfm-lightkg and dbbook-cikgrec"
    parser.add_argument("--data", type=resolve_path, required=True, help=data_help)
    parser.add_argument("--movielens", type=resolve_path, help="RecBole's dataset_example/ml-100k")
    parser.add_argument("--rows", nargs="+", choices=ROWS, metavar="ROW", help=f"by default: {' '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--output", type=resolve_path, default=".tailgraph/benchmarks/accuracy")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", help="a model to train instead of each dataset's default")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option of every run")
    parser.add_argument("--no-train", action="store_true", help="print the command of a missing run, and skip it")
    arguments = parser.parse_args()
    arguments.rows = arguments.rows or [name for name in ROWS if arguments.movielens or name != "movielens"]
    if "movielens" in arguments.rows and not arguments.movielens:
        parser.error("the row movielens requires --movielens")
    return arguments


def main():
    arguments = parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    os.environ["TAILGRAPH_HOME"] = str(arguments.output)
    os.environ.pop("NEO4J_URI", None)  # use the embedded store, so that no server's datasets are replaced
    trainer = Trainer(
        arguments.data, arguments.seeds, arguments.device, arguments.model, arguments.set, not arguments.no_train
    )
    results_by_row, failed_rows = {}, []
    for name in arguments.rows:
        result = RowResult()
        try:
            ROWS[name](arguments, trainer, result)
        except MissingRunsError:
            log.info("The row %s is incomplete: it lacks a finished run.", name)
        except (InputError, OSError, subprocess.CalledProcessError) as error:
            log.error("The row %s failed: %s", name, error)
            failed_rows.append(name)
        else:
            write_json(arguments.output / "results" / f"{name}.json", asdict(result), indent=2)
        results_by_row[name] = result
    print(format_results(results_by_row))
    if failed_rows:
        raise SystemExit(f"Failed rows: {' '.join(failed_rows)}")


if __name__ == "__main__":
    main()
