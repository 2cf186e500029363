"""Time a full build, a rebuild without changes, and small edits: `python -m benchmarks.etl_unchanged redial`.

The builds use a new embedded store or, with --neo4j, a dedicated server.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

FLOW_SCRIPT = """import sys, time
from flows.etl import etl
start_time = time.perf_counter()
etl(sys.argv[1])
print(time.perf_counter() - start_time)
"""
CLI_SCRIPT = "import tailgraph.cli; tailgraph.cli.main()"
# By role: the file name, and a content template that takes an item id.
EXTRA_SOURCES = {
    "interactions": ("more.csv", "user_id,item_id\nsomeone new,{}\n"),
    "knowledge": ("more.tsv", "{}\tset in\tOslo\n"),
}


def time_script(script, *arguments):
    """Run `script` in a new interpreter, and return its duration in seconds and its stdout."""
    start_time = time.perf_counter()
    result = subprocess.run([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start_time, result.stdout


def time_commands(dataset):
    """Return the total seconds of `tailgraph ingest` and `tailgraph export`, by label."""
    seconds = sum(time_script(CLI_SCRIPT, command, dataset)[0] for command in ("ingest", "export"))
    return {"`ingest` and `export`": seconds}


def time_flow(dataset):
    """Return the seconds of the flow `etl` without and with the start-up of its process, by label."""
    process_seconds, output = time_script(FLOW_SCRIPT, dataset)
    return {"the flow `etl`": float(output), "the flow, with its process's start": process_seconds}


def time_edits(dataset, source_directory):
    """Add each of `EXTRA_SOURCES` to the built dataset in turn, and return the seconds of each in-process rebuild."""
    import graphstore.export.snapshot  # noqa: F401  # imports torch, which no rebuild should include in its time
    from graphstore import steps
    from graphstore.manifest import load_manifest
    from graphstore.manifest.source import Source
    from graphstore.snapshot import Snapshot
    from graphstore.workspace import Workspace

    manifest, seconds_by_label = load_manifest(dataset), {}
    item_id = Snapshot.load(steps.build_dataset(Workspace.at(), manifest)).graph.item_ids[0]
    for role, (file_name, template) in EXTRA_SOURCES.items():
        source_path = source_directory / file_name
        source_path.write_text(template.format(item_id), encoding="utf-8")
        manifest = manifest.model_copy(update={role: (*getattr(manifest, role), Source(path=source_path))})
        start_time = time.perf_counter()
        steps.build_dataset(Workspace.at(), manifest)
        seconds_by_label[f"one more line of {role}"] = round(time.perf_counter() - start_time, 1)
    return seconds_by_label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--neo4j", action="store_true")
    arguments, results = parser.parse_args(), {}
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(NEO4J_URI="", PREFECT_HOME=str(temporary_directory / "prefect"), PREFECT_API_URL="")
        # Imported after the environment is set, because Prefect reads its settings on import.
        from benchmarks.etl_faults import start_dedicated_neo4j
        from flows.runtime.password import get_local_password
        from flows.runtime.server import ensure_prefect_server
        from tailgraph.local_neo4j import download_jars

        api_url = stack.enter_context(ensure_prefect_server())
        os.environ.update(PREFECT_API_URL=api_url, PREFECT_API_AUTH_STRING=get_local_password())
        for time_build in (time_commands, time_flow):
            os.environ["TAILGRAPH_HOME"] = str(temporary_directory / time_build.__name__)
            with ExitStack() as engine_stack:
                if arguments.neo4j:
                    neo4j_directory = temporary_directory / f"neo4j-{time_build.__name__}"
                    engine_stack.enter_context(start_dedicated_neo4j(download_jars(Path(".neo4j")), neo4j_directory))
                full_seconds, rebuild_seconds = time_build(arguments.dataset), time_build(arguments.dataset)
                for label in full_seconds:
                    results[label] = {
                        "full": round(full_seconds[label], 3),
                        "nothing changed": round(rebuild_seconds[label], 3),
                        "share": round(rebuild_seconds[label] / full_seconds[label], 3),
                    }
                if time_build is time_flow:
                    results |= time_edits(arguments.dataset, temporary_directory)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
