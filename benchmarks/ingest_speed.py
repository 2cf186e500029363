"""Measure the time and peak memory of `tailgraph ingest` on a generated dump, optionally against a baseline script.

    python -m benchmarks.ingest_speed --triples 2000000 --usual     # into a dedicated Neo4j, with the baseline
    python -m benchmarks.ingest_speed --triples 20000000 --titles   # into the embedded store

The baseline ("usual" in the output) is rdflib's `Graph.parse`, the same filter in pure Python, and batched `MERGE`
under a uniqueness constraint. Each runs in a separate process, and they must store the same facts. Both first warm up
the server with a dump of a quarter of the size, because a cold JVM writes several times more slowly.

`--baseline CHECKOUT` repeats all of this for another commit's `ingest`, on a server of its own.
"""

import argparse
import bz2
import csv
import gzip
import json
import os
import sys
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from neo4j import GraphDatabase

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.dumps import add_dump_arguments
from benchmarks.timing import CommandTimer, list_child_pids

BATCH_SIZE = 10_000
TAILGRAPH_FACTS_QUERY = "MATCH (a:Entity)-[r:RELATED]->(b) RETURN collect(a.id + ' ' + r.predicate + ' ' + b.id)"
BASELINE_FACTS_QUERY = "MATCH (a:Resource)-[r:FACT]->(b) RETURN collect(a.iri + ' ' + r.predicate + ' ' + b.iri)"


def open_driver(environment):
    """Return a Neo4j driver for the NEO4J_* variables of `environment`."""
    credentials = environment["NEO4J_USERNAME"], environment["NEO4J_PASSWORD"]
    return GraphDatabase.driver(environment["NEO4J_URI"], auth=credentials)


def run_baseline_ingest(dump_path, max_hops=2, hub_degree=50, max_item_neighbours=1000):
    """Load the facts of the dump that are within `max_hops` of an item into Neo4j.

    In each direction, an item is expanded to at most `max_item_neighbours` nodes, and any other node is expanded only
    if it has at most `hub_degree` neighbours.
    """
    import rdflib

    with {".bz2": bz2.open, ".gz": gzip.open}.get(dump_path.suffix, open)(dump_path, "rb") as file:
        graph = rdflib.Graph().parse(file, format="nt")  # the faster of rdflib's two parsers that can read the file
    skipped_predicates = {rdflib.RDF.type, rdflib.URIRef("http://dbpedia.org/ontology/wikiPageRedirects")}
    facts = [
        (str(head), str(predicate), str(tail))
        for head, predicate, tail in graph
        if isinstance(tail, rdflib.URIRef) and predicate not in skipped_predicates
    ]
    tails_by_head, heads_by_tail = defaultdict(set), defaultdict(set)
    for head, _, tail in facts:
        tails_by_head[head].add(tail)
        heads_by_tail[tail].add(head)
    with (dump_path.parent / "items.csv").open(encoding="utf-8") as file:
        distances = {row["uri"]: 0 for row in csv.DictReader(file)}
    for hop in range(max_hops):
        for node in [node for node, distance in distances.items() if distance == hop]:
            for neighbours in (tails_by_head[node], heads_by_tail[node]):
                if hop > 0 and len(neighbours) > hub_degree:
                    continue
                for neighbour in sorted(neighbours)[:max_item_neighbours] if hop == 0 else neighbours:
                    distances.setdefault(neighbour, hop + 1)
    nodes = ({"iri": iri, "name": str(graph.value(rdflib.URIRef(iri), rdflib.RDFS.label) or iri)} for iri in distances)
    edges = (
        {"head": head, "predicate": predicate.rpartition("/")[2], "tail": tail}
        for head, predicate, tail in facts
        if head in distances and tail in distances and min(distances[head], distances[tail]) < max_hops
    )
    node_clause = "MERGE (n:Resource {iri: row.iri}) SET n.name = row.name"
    edge_clause = (
        "MATCH (a:Resource {iri: row.head}) MATCH (b:Resource {iri: row.tail}) "
        "MERGE (a)-[:FACT {predicate: row.predicate}]->(b)"
    )
    with open_driver(os.environ) as driver:
        driver.execute_query("CREATE CONSTRAINT IF NOT EXISTS FOR (n:Resource) REQUIRE n.iri IS UNIQUE")
        for rows, clause in ((nodes, node_clause), (edges, edge_clause)):
            while batch := list(islice(rows, BATCH_SIZE)):
                driver.execute_query(f"UNWIND $rows AS row {clause}", rows=batch)


def read_server_cpu_seconds():
    """Return the CPU time of the running child processes. Between two scripts, Neo4j is the only one."""
    tick_pairs = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in list_child_pids())
    return sum(int(user_ticks) + int(system_ticks) for user_ticks, system_ticks in tick_pairs) / os.sysconf(
        "SC_CLK_TCK"
    )


def time_script(environment, script):
    """Run `script` in a new interpreter, and return its measurement with the CPU time that Neo4j used meanwhile."""
    cpu_seconds_before = read_server_cpu_seconds()
    _, measurement = CommandTimer(Path.cwd(), environment).time_command(sys.executable, "-c", script)
    return measurement | {"CPU seconds of Neo4j": round(read_server_cpu_seconds() - cpu_seconds_before, 1)}


def generate_dataset(dataset_directory, arguments, triple_count, compression):
    """Generate a dump of `triple_count` triples in `dataset_directory`."""
    dump_options = {
        "triple_count": triple_count,
        "compression": compression,
        "item_count": arguments.item_count,
        "omit_uris": arguments.omit_uris,
        "truncate_lines": not arguments.usual,  # rdflib stops at an invalid line
        "assertion_count": arguments.assertion_count,
    }
    # The dump is generated in a subprocess, because the peak memory of a child process starts at its parent's.
    script = f"from benchmarks.dumps import *; write_dataset(Path({str(dataset_directory)!r}), **{dump_options})"
    time_script(make_environment(), script)


def measure_ingest(checkout, variables, dataset_directory, arguments):
    """Return the measurements of loading `dataset_directory` with `checkout`, under the environment `variables`."""
    ingest_script = (
        f"import sys, tailgraph.cli; sys.argv[1:] = 'ingest', {str(dataset_directory)!r}; tailgraph.cli.main()"
    )
    results = {
        label: time_script(make_environment(checkout, **variables), ingest_script)
        for label in ("tailgraph", "tailgraph, nothing changed")
    }
    if arguments.usual:
        (dump_path,) = map(str, dataset_directory.glob("dump.*"))
        baseline_script = f"from benchmarks.ingest_speed import *; run_baseline_ingest(Path({dump_path!r}))"
        results["usual"] = time_script(make_environment(**variables), baseline_script)
        with open_driver(variables) as driver:
            tailgraph_facts = driver.execute_query(TAILGRAPH_FACTS_QUERY).records[0][0]
            baseline_facts = driver.execute_query(BASELINE_FACTS_QUERY).records[0][0]
        assert sorted(tailgraph_facts) == sorted(baseline_facts), "tailgraph and the baseline stored different facts"
        results["facts stored"] = len(tailgraph_facts)
        results["times as fast"] = compute_speedups(results["usual"], results["tailgraph"])
    return results


def compute_speedups(baseline, measurement):
    """Return the ratios of `baseline` to `measurement`, in wall time and in the CPU time of client and server."""
    baseline_cpu, cpu = (each["CPU seconds"] + each["CPU seconds of Neo4j"] for each in (baseline, measurement))
    return {"seconds": round(baseline["seconds"] / measurement["seconds"], 1), "CPU": round(baseline_cpu / cpu, 1)}


def measure_checkout(checkout, datasets_directory, arguments):
    """Return the measurements of `checkout` on the datasets `warm` and `dump`, with a new store."""
    from tailgraph import local_neo4j  # not at module level, which the baseline's timed process imports

    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="tailgraph-")))
        variables = {"TAILGRAPH_HOME": str(directory / "workspace")}
        if arguments.usual:
            jar_directory = local_neo4j.download_jars(Path(".neo4j").resolve())
            variables |= stack.enter_context(
                local_neo4j.run_server(jar_directory, directory / "neo4j", *local_neo4j.find_free_ports(2))
            )
        if (datasets_directory / "warm").exists():
            measure_ingest(checkout, variables, datasets_directory / "warm", arguments)
            with open_driver(variables) as driver, driver.session() as session:
                session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 5000 ROWS").consume()
        return measure_ingest(checkout, variables, datasets_directory / "dump", arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_dump_arguments(parser)
    add_baseline_argument(parser)
    parser.add_argument("--usual", action="store_true", help="load into Neo4j, and compare with the baseline script")
    parser.add_argument("--cold", action="store_true", help="skip the server's warm-up; tailgraph runs first")
    arguments = parser.parse_args()
    if arguments.usual and (arguments.omit_uris or arguments.assertion_count):
        parser.error("--usual cannot be combined with --titles or --assertions: the baseline supports neither")
    for name in [name for name in os.environ if name.startswith("NEO4J_")]:
        del os.environ[name]
    with TemporaryDirectory(prefix="tailgraph-") as directory:
        generate_dataset(Path(directory, "dump"), arguments, arguments.triple_count, arguments.compression)
        if arguments.usual and not arguments.cold:
            generate_dataset(Path(directory, "warm"), arguments, arguments.triple_count // 4, compression="")
        results = measure_checkout(CURRENT_CHECKOUT, Path(directory), arguments)
        if arguments.baseline:
            baseline = measure_checkout(arguments.baseline, Path(directory), arguments)
            speedups = compute_speedups(baseline["tailgraph"], results["tailgraph"])
            results |= {"baseline commit": baseline, "times as fast as the baseline commit": speedups}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
