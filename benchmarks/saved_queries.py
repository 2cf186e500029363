"""Time each saved query on the store that the environment selects: `python -m benchmarks.saved_queries DATASET`.

The parameters are the most expensive ones: the most popular items, the largest hubs and the most active user.
The printed digest of the rows shows whether two engines return the same result.
"""

import argparse
import hashlib
import time

from graphstore.explore.saved_queries import SavedQuery, list_saved_queries
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace

TOP_USER_QUERY = """MATCH (u:User {dataset: $dataset})-[:HAD|INTERACTED]->(n)
    WITH u, count(n.hash) AS links RETURN u.id ORDER BY links DESC, u.hash LIMIT 1"""


def select_expensive_parameters(workspace, dataset):
    """Return the most expensive value in `dataset` for each parameter of the saved queries that names a node."""

    def run_saved_query(name, **parameters):
        return SavedQuery.from_name(name).run_query(workspace, {"dataset": dataset} | parameters).rows

    top_level = run_saved_query("popularity_levels")[-1][0]
    (item_id, *_), (other_item_id, *_) = run_saved_query("level_items", level=top_level, limit=2)
    return {
        "dataset": dataset,
        "item": item_id,
        "other": other_item_id,
        "entity": run_saved_query("hubs")[0][2],
        "word": run_saved_query("word_hubs")[0][0],
        "user": run_read_query(workspace, TOP_USER_QUERY, {"dataset": dataset}).rows[0][0],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset, workspace = parser.parse_args().dataset, Workspace.at()
    expensive_parameters = select_expensive_parameters(workspace, dataset)
    for query in list_saved_queries():
        parameters = {name: expensive_parameters.get(name, default) for name, default in query.parameters.items()}
        run_read_query(workspace, query.cypher, parameters)  # a warm-up, so that Neo4j caches the query plan
        start_time = time.perf_counter()
        rows = run_read_query(workspace, query.cypher, parameters).rows
        seconds, digest = time.perf_counter() - start_time, hashlib.sha256(repr(rows).encode()).hexdigest()[:8]
        print(f"{query.name:20} {seconds:5.2f} s {len(rows):4} rows  {digest}")


if __name__ == "__main__":
    main()
