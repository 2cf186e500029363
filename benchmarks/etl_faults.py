"""Inject edits, killed builds and Neo4j restarts into the ETL: `python -m benchmarks.etl_faults ladybug|neo4j`.

Each snapshot is compared with the snapshot of a build in an empty store. The first mismatch raises AssertionError.
"""

import argparse
import hashlib
import multiprocessing
import os
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from benchmarks.random_dataset import EDIT_TARGETS, FILE_NAMES_BY_ROLE, RandomDataset
from benchmarks.restartable_neo4j import RestartableNeo4j
from graphstore import steps
from graphstore.engines import lease, neo4j, open_store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.store import consistent_read
from graphstore.store.query import run_read_query
from graphstore.store.state import read_state
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.train import train_run
from tailgraph import local_neo4j

HANG_TIMEOUT_SECONDS = 600  # ends a hung process; no check depends on its value
# The fork server imports these once, so that no build process imports them again.
PRELOADED_MODULES = [
    "models.train",
    "graphstore.steps",
    "graphstore.engines.neo4j",
    "graphstore.export.snapshot",
    "graphstore.store.load",
    "graphstore.engines.ladybug",
    "ladybug",
    "simplemma",
]
_COUNT_ITEMS_QUERY = "MATCH (i:Item) OPTIONAL MATCH (i)-[:HAS_POPULARITY]->(p) RETURN count(i), count(p)"
_reference_names_by_input = {}


def compute_reference_snapshot_name(manifest):
    """Return the name of the snapshot that `manifest` produces in an empty embedded store. The result is cached."""
    if (key := compute_source_hashes(manifest) + manifest.serialize_options()) not in _reference_names_by_input:
        with tempfile.TemporaryDirectory() as home_directory, mock.patch.dict(os.environ, NEO4J_URI=""):
            _reference_names_by_input[key] = steps.build_dataset(Workspace.at(home_directory), manifest).name
    return _reference_names_by_input[key]


def _build_in_small_batches(environment, workspace, manifest, started_event):
    os.environ.update(environment)
    neo4j.Neo4jStore.batch_size = 20
    # With this TTL, the next run cannot succeed by waiting for the lease to expire.
    lease.LEASE_TTL_SECONDS = 10 * HANG_TIMEOUT_SECONDS
    started_event.set()
    with suppress(StoreUnavailableError):
        steps.build_dataset(workspace, manifest, force=True)


def _start_build_process(workspace, manifest):
    """Fork a build from the fork server, and return its process once it is running."""
    context = multiprocessing.get_context("forkserver")
    environment = {"NEO4J_URI": ""} | {name: value for name, value in os.environ.items() if name.startswith("NEO4J_")}
    started_event = context.Event()
    process = context.Process(
        target=_build_in_small_batches, args=(environment, workspace, manifest, started_event), daemon=True
    )
    process.start()
    assert started_event.wait(HANG_TIMEOUT_SECONDS)
    return process


def _hash_output_files(workspace):
    """Return the SHA-256 digest of each file of the complete snapshots and runs, by path."""
    directories = workspace.snapshots_directory, workspace.runs_directory
    paths = (path for directory in directories for path in directory.glob("[!.]*/*"))
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def _detect_interrupted_phase(workspace, manifest):
    """Return the phase in which a build was killed. Assert that a query fails if and only if the graph is partial."""
    with open_store(workspace, read_only=True) as store:
        state = read_state(store, manifest.name)
    try:
        # The writer is dead and its lease outlasts any timeout, so the reader polls once instead of waiting for it.
        with mock.patch.object(consistent_read, "wait_until", lambda is_readable, _timeout_seconds: is_readable()):
            ((item_count, popularity_edge_count),) = run_read_query(workspace, _COUNT_ITEMS_QUERY, {}).rows
        assert state.ready and item_count == popularity_edge_count == state.nodes["Item"]
    except InputError as error:
        assert not state.ready and re.search("half-written|still writing", str(error)), error
    if not state.ready:
        return "materializing" if state.sources else "loading"
    return "exporting" if state.sources == compute_source_hashes(manifest) else "reading"


def _check_recovery(workspace, manifest, digests_before):
    """Assert that the next build gives the reference snapshot, alters no earlier output and leaves no partial file."""
    with mock.patch.object(lease.log, "info", side_effect=AssertionError("the build waited for a killed run's lease")):
        assert steps.build_dataset(workspace, manifest, force=True).name == compute_reference_snapshot_name(manifest)
    assert digests_before.items() <= _hash_output_files(workspace).items()
    assert not list(workspace.home.rglob("*.partial*"))


def run_edit_scenario(workspace, dataset_directory, count, seed=0):
    """Build after each of `count` random edits and once before them, and return the snapshot names.

    The edits cycle through `EDIT_TARGETS`, and 30% of them are combined with a second edit.
    """
    dataset, snapshot_names = RandomDataset(seed), []
    for edit_index in range(count + 1):
        manifest = dataset.write_files(dataset_directory)
        if edit_index % 3 == 2:  # ingest and export as separate steps
            steps.ingest(workspace, manifest, force=True)
            snapshot_names.append(steps.export(workspace, manifest).name)
        else:
            snapshot_names.append(steps.build_dataset(workspace, manifest, force=True).name)
        assert snapshot_names[-1] == compute_reference_snapshot_name(manifest), f"after {edit_index} edits"
        dataset.apply_random_edit(EDIT_TARGETS[edit_index % len(EDIT_TARGETS)])
        if dataset.random.random() < 0.3:
            dataset.apply_random_edit()
    return snapshot_names


def run_kill_scenario(workspace, dataset_directory, count, seed=0):
    """Kill `count` builds at random times, and return the number of kills in each phase.

    In a third of the rounds, the files are edited and a second build is killed before recovery is checked.
    """
    dataset, rng, kill_counts_by_phase = RandomDataset(seed + 1), random.Random(seed), Counter()
    snapshot_directory = steps.build_dataset(workspace, dataset.write_files(dataset_directory), force=True)
    train_run(snapshot_directory, workspace.runs_directory, make_plan("popularity"), "cpu")
    max_delay_seconds = None  # the first build runs to completion, to measure how long a build takes
    while kill_counts_by_phase.total() < count:
        digests_before = _hash_output_files(workspace)
        for _ in range(rng.choice([1, 1, 2])):
            for role in rng.sample(list(FILE_NAMES_BY_ROLE), 3):
                dataset.apply_random_edit(role)
            manifest = dataset.write_files(dataset_directory)
            process, start_time = _start_build_process(workspace, manifest), time.monotonic()
            process.join(HANG_TIMEOUT_SECONDS if max_delay_seconds is None else rng.uniform(0, max_delay_seconds))
            process.kill()
            process.join()
            assert process.exitcode <= 0
            if process.exitcode:
                kill_counts_by_phase[_detect_interrupted_phase(workspace, manifest)] += 1
            else:  # the build finished before the kill
                max_delay_seconds = 1.2 * (time.monotonic() - start_time)
            if kill_counts_by_phase.total() == count:
                break
        _check_recovery(workspace, manifest, digests_before)
    return dict(kill_counts_by_phase)


@contextmanager
def start_dedicated_neo4j(jar_directory, home):
    """Yield a running `RestartableNeo4j` with its data in `home`, and set its variables in the environment."""
    server = RestartableNeo4j(jar_directory, home)
    try:
        with mock.patch.dict(os.environ, server.start()):
            yield server
    finally:
        server.stop(graceful=False)


def run_restart_scenario(workspace, dataset_directory, server, count, size=200):
    """Restart `server` during each of `count` loads, and return the number of builds with each outcome.

    The server is alternately killed and shut down gracefully. `size` is the number of items in the dataset.
    """
    outcome_counts = Counter()
    for restart_index in range(count):
        digests_before = _hash_output_files(workspace)
        manifest = RandomDataset(restart_index, size).write_files(dataset_directory)
        with open_store(workspace, read_only=True) as store:
            process, revisions = _start_build_process(workspace, manifest), set()
            while len(revisions) < 10 + 10 * restart_index:  # each committed write changes the revision
                assert process.is_alive()
                revisions.add(store.read_datasets().get("shop", {}).get("revision"))
                time.sleep(0.02)
            assert not read_state(store, "shop").sources, "the load finished before the restart"
        server.stop(graceful=restart_index % 2 == 1)
        server.start()
        process.join(HANG_TIMEOUT_SECONDS)
        assert process.exitcode == 0
        outcome_counts["went on" if steps.find_snapshot(workspace, manifest) else "gave up"] += 1
        _check_recovery(workspace, manifest, digests_before)
    return dict(outcome_counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["ladybug", "neo4j"])
    for name, default in {"edits": 70, "kills": 50, "restarts": 4, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    os.environ["NEO4J_URI"] = ""
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workspace, dataset_directory = Workspace.at(temporary_directory / "workspace"), temporary_directory / "shop"
        if arguments.engine == "neo4j":
            jar_directory = local_neo4j.download_jars(Path(".neo4j"))
            server = stack.enter_context(start_dedicated_neo4j(jar_directory, temporary_directory / "neo4j"))
        snapshot_names = run_edit_scenario(workspace, dataset_directory, arguments.edits, arguments.seed)
        print(f"{arguments.edits} edits gave {len(set(snapshot_names))} snapshots, all correct", flush=True)
        kill_counts_by_phase = run_kill_scenario(workspace, dataset_directory, arguments.kills, arguments.seed)
        print("Kills, all recovered:", kill_counts_by_phase, flush=True)
        if arguments.engine == "neo4j":
            outcome_counts = run_restart_scenario(workspace, dataset_directory, server, arguments.restarts)
            print("Restarts, all recovered:", outcome_counts)


if __name__ == "__main__":
    main()
