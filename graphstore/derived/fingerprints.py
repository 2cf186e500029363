"""Fingerprints that determine which materialized parts of a dataset are outdated."""

import re
from collections.abc import Mapping

import queries
from graphstore.derived.hyperedges import GROWABLE_LABELS, load_custom_kinds, load_growth_fragments, parse_growth_labels
from graphstore.filesystem.hashing import hash_text
from graphstore.manifest import Manifest
from graphstore.schema.digests import strip_catalogue_digest


def compute_fingerprints(manifest: Manifest, table_digests: Mapping[str, str]) -> dict[str, str]:
    """Return, for each part, a hash of its Cypher, its options and the digests of the tables that it reads.

    The parts are the degrees of each growable label, "Item" for the items' popularity, "Popularity" for its levels, and
    each hyperedge kind. Built-in Cypher names every label and relationship type that it reads. A custom kind may read
    anything, so if there is one, every part depends on all Cypher, options and tables.
    """
    options = manifest.graph
    definitions = {label: queries.load_query("materialize/degree", label=label) for label in GROWABLE_LABELS}
    count_cypher = queries.load_query("materialize/popularity_count", condition="")
    definitions["Item"] = f"{count_cypher} {manifest.split.fold}"
    definitions["Popularity"] = f"{definitions['Item']} {options.popularity_levels}"
    for kind, cypher in manifest.load_hyperedge_queries().items():
        growth_queries = [" ".join(load_growth_fragments(label).values()) for label in parse_growth_labels(cypher)]
        growth_options = str((options.hops, options.hub_degree, options.members))
        definitions[kind] = " ".join([cypher, *growth_queries, growth_options])
    if load_custom_kinds(manifest):
        definitions = dict.fromkeys(definitions, " ".join([*definitions.values(), *table_digests]))
    else:  # a new price or stock level rebuilds nothing
        table_digests = {name: strip_catalogue_digest(digest) for name, digest in table_digests.items()}
    fingerprints = {}
    for part, definition in definitions.items():
        words = set(re.findall(r"\w+", definition))
        input_digests = [digest for name, digest in sorted(table_digests.items()) if words.issuperset(name.split("-"))]
        fingerprints[part] = hash_text(f"{definition} {input_digests}", 16)
    return fingerprints
