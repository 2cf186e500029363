"""Link ReDial's items to the film graph by title alone, and score the links against the URIs in movie_details.csv.

python -m benchmarks.linking --data DIRECTORY
"""

import argparse
import time
from pathlib import Path

from graphstore.linking.disambiguation import link_titles
from graphstore.manifest import load_manifest
from graphstore.readers.catalogue.items import read_items
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.terms import canonicalize_iri, get_unique_nodes


def measure_linking_accuracy(data_directory):
    """Return precision and recall on all items, and on the test set: the items with an odd id."""
    manifest = load_manifest("redial", data_directory)
    items, dump = read_items(manifest.iter_sources("items")), KnowledgeDump("en")
    dump.read_source(next(manifest.iter_sources("knowledge")))
    start_time = time.process_time()
    links = link_titles(dump, items["title"].to_dict(), (), {})
    cpu_seconds = time.process_time() - start_time
    graph_nodes = {node for page in dump.facts for node in get_unique_nodes(page, "head", "tail").to_pylist()}
    expected_iris = items["uri"].map(canonicalize_iri).to_dict()

    def compute_metrics(item_ids):
        linked_ids = [item_id for item_id in item_ids if item_id in links.linked]
        correct_count = sum(links.linked[item_id] == expected_iris[item_id] for item_id in linked_ids)
        return {
            "titles": len(item_ids),
            "linked": len(linked_ids),
            "ambiguous": len(links.ambiguous.keys() & item_ids),
            "precision": round(correct_count / len(linked_ids), 4),  # a link for an item without a URI counts as wrong
            "recall": round(correct_count / sum(expected_iris[item_id] in graph_nodes for item_id in item_ids), 4),
        }

    return {
        "all": compute_metrics(expected_iris),
        "odd ids": compute_metrics([item_id for item_id in expected_iris if int(item_id) % 2]),
        "CPU seconds": round(cpu_seconds, 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    for name, value in measure_linking_accuracy(parser.parse_args().data).items():
        print(f"{name}: {value}")
