"""Fetch the part of a SPARQL endpoint's graph from which ingest keeps the same facts as from the entire graph."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from pathlib import Path
from urllib.parse import quote

import pyoxigraph

from graphstore.linking.disambiguation import find_item_candidates
from graphstore.linking.same_as import find_equivalent_nodes
from graphstore.linking.spelling import parse_catalogue_title
from graphstore.manifest import Manifest
from graphstore.manifest.ntriples_writer import Triple, format_iri, write_triples
from graphstore.manifest.source import Source
from graphstore.readers.triples import predicates
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.neighbourhood import MAX_FACTS, MAX_SEED_NEIGHBOURS
from graphstore.readers.triples.spill import SpillTable
from graphstore.readers.triples.terms import canonicalize_iri, to_string_array
from graphstore.remote import sparql_patterns as patterns
from graphstore.remote.endpoint import SparqlEndpoint
from graphstore.remote.errors import FetchError

log = logging.getLogger(__name__)

NODES_PER_QUERY = 100
MAX_FULL_SCAN_TRIPLES = 1_000_000  # size limit for fetching an endpoint's entire graph
_UNENCODED_CHARACTER_SETS = "/:#", "/:#(),'", "/:#!$&'()*+,;=@"  # of the common styles of percent-encoding
_COLUMNS_BY_VARIABLE = {"s": ("head", "tail"), "o": ("tail", "head")}  # of a node, and of its neighbours


def _iter_batches(nodes: Iterable[str]) -> Iterator[tuple[str, ...]]:
    return batched(sorted(node for node in nodes if "://" in node), NODES_PER_QUERY, strict=False)


def _get_nodes(triple: Triple) -> set[str]:
    return {canonicalize_iri(str(node)) for node in triple[::2]}


def _is_valid_iri(iri: str) -> bool:
    try:
        pyoxigraph.NamedNode(format_iri(iri)[1:-1])
    except ValueError:
        return False
    return True


def _collect_neighbours(variable: str, nodes: Collection[str], *tables: SpillTable) -> dict[str, set[str]]:
    """Return the neighbours of each of `nodes` in the facts of `tables` that have it as their `variable`."""
    neighbours_by_node, (node_column, neighbour_column) = defaultdict(set), _COLUMNS_BY_VARIABLE[variable]
    for table in tables:
        rows = table.select_rows(node_column, to_string_array(list(nodes))).to_pydict()
        for node, neighbour in zip(rows[node_column], rows[neighbour_column], strict=True):
            neighbours_by_node[node].add(neighbour)
    return neighbours_by_node


class Crawler:
    """A breadth-first search with the hop and hub limits of `extract_neighbourhood`. Nodes are canonical IRIs.

    Ingest's own reader decides which triples are facts. The search also follows the facts of `file_dump`, which has the
    dataset's other sources.
    """

    def __init__(
        self, endpoint: SparqlEndpoint, source: Source, manifest: Manifest, file_dump: KnowledgeDump, target_path: Path
    ) -> None:
        self._endpoint, self._manifest, self._file_dump = endpoint, manifest, file_dump
        self._target = Source(path=target_path, format="nt", predicates=source.predicates, item_text=source.item_text)
        excluded_predicates = predicates.CATEGORY_PREDICATES if source.item_text else ()  # fetched only for items
        self._fact_pattern = patterns.format_fact_pattern(source.predicates, excluded_predicates)
        self._label_pattern = patterns.format_label_pattern(manifest.language)
        self._triples: set[Triple] = set()
        self._spellings_by_node: dict[str, set[str]] = defaultdict(set)  # the encoded IRIs that have been seen

    def crawl_to_file(self, seed_iris: set[str], titles: dict[str, str]) -> None:
        """Write the triples around `seed_iris`, and around the candidates for `titles`, to the target file."""
        if titles and self._is_graph_small():  # any node may be an item, including one without a type
            for pattern in (patterns.NODE_TRIPLE_PATTERN, self._label_pattern, patterns.DATE_PATTERN):
                self._keep_triples(self._endpoint.iter_triples(pattern))
            self._fetch_item_text([""])
        else:
            self._record_spellings(filter(_is_valid_iri, seed_iris))
            seeds = set(map(canonicalize_iri, seed_iris)) | (self._fetch_candidates(titles) if titles else set())
            seeds = self._fetch_other_names(seeds, follow_redirects=True)
            text_triples = self._fetch_item_text(self._bind_nodes("s", batch) for batch in _iter_batches(seeds))
            category_tables = self._read_triples(text_triples).categories, self._file_dump.categories
            nodes = self._fetch_neighbourhood(seeds, category_tables)
            property_nodes = {predicates.get_property_node(str(predicate)) or "" for _, predicate, _ in self._triples}
            named_nodes = self._fetch_other_names(nodes, follow_redirects=False) | property_nodes
            self._keep_triples(self._iter_adjacent_triples("s", named_nodes, self._label_pattern))
        write_triples(self._triples, self._target.path)

    def _is_graph_small(self) -> bool:
        return not self._endpoint.run_select("s", f"SELECT ?s {{ ?s ?p ?o }} OFFSET {MAX_FULL_SCAN_TRIPLES} LIMIT 1")

    def _record_spellings(self, iris: Iterable[str]) -> None:
        for iri in iris:
            if iri != (node := canonicalize_iri(iri)):
                self._spellings_by_node[node].add(iri)

    def _keep_triples(self, triples: Iterable[Triple]) -> list[Triple]:
        """Add `triples` to the result, and return them."""
        kept_triples = []
        for triple in triples:
            kept_triples.append(triple)
            self._triples.add(triple)
            self._record_spellings(map(str, triple[::2]))
            if len(self._triples) > MAX_FACTS:
                raise FetchError(
                    f"the catalogue's neighbourhood has over {MAX_FACTS:,} triples; "
                    "lower graph.hops or graph.hub_degree"
                )
        return kept_triples

    def _read_triples(self, triples: Iterable[Triple]) -> KnowledgeDump:
        """Return `triples` as ingest reads them."""
        dump = KnowledgeDump(self._manifest.language)
        write_triples(triples, self._target.path)
        if self._target.path.stat().st_size:
            dump.read_source(self._target)
        return dump

    def _bind_nodes(self, variable: str, nodes: Collection[str]) -> str:
        """Return a VALUES clause with the encodings of `nodes`. Ingest merges them, but an endpoint does not."""
        variants = {quote(node, characters) for node in nodes for characters in _UNENCODED_CHARACTER_SETS}
        seen_iris = (iri for node in nodes for iri in self._spellings_by_node.get(node, ()))
        return patterns.format_values(variable, {*filter(_is_valid_iri, {*nodes, *variants}), *seen_iris})

    def _iter_adjacent_triples(self, variable: str, nodes: Iterable[str], pattern: str) -> Iterator[Triple]:
        """Yield the triples that match `pattern` and have one of `nodes` as their `variable`, "s" or "o"."""
        for batch in _iter_batches(nodes):
            yield from self._endpoint.iter_triples(f"{self._bind_nodes(variable, batch)} {pattern}")

    def _fetch_candidates(self, titles: dict[str, str]) -> set[str]:
        """Return the instances of the `link.type` classes whose name matches a title.

        Their types, labels, redirects and dates stay in the result.
        """
        if not (classes := [name for name in self._manifest.link.type if "://" in name]):
            raise FetchError(
                f"the endpoint has over {MAX_FULL_SCAN_TRIPLES:,} triples, too many to search for titles. "
                "Give every item a `uri`, or set link.type to the IRI of their class, "
                'such as "http://dbpedia.org/ontology/Film"'
            )
        bindings = patterns.format_values("class", classes) + patterns.format_values("is", predicates.TYPE_PREDICATES)
        for pattern in (
            f"{patterns.format_values('o', classes)} {patterns.TYPE_PATTERN}",
            f"{bindings} ?s ?is ?class . {self._label_pattern}",
            f"{bindings} ?o ?is ?class . {patterns.REDIRECT_PATTERN}",
        ):
            self._keep_triples(self._endpoint.iter_triples(pattern))
        parsed_titles = {item: parse_catalogue_title(title) for item, title in titles.items()}
        candidates_by_item = find_item_candidates(self._read_triples(self._triples), parsed_titles)
        nodes = {candidate.node for candidates in candidates_by_item.values() for candidate in candidates}
        self._triples = {triple for triple in self._triples if nodes & _get_nodes(triple)}
        self._keep_triples(self._iter_adjacent_triples("s", nodes, patterns.DATE_PATTERN))
        return nodes

    def _fetch_other_names(self, nodes: set[str], *, follow_redirects: bool) -> set[str]:
        """Return `nodes` with all their equivalent nodes and, with `follow_redirects`, their redirect targets."""
        # A name that the endpoint does not use may still have facts in a file.
        object_filter = "" if self._file_dump.triple_count else patterns.USED_OBJECT_FILTER
        queries = [("s", f"{patterns.SAME_AS_PATTERN} {object_filter}"), ("o", patterns.SAME_AS_PATTERN)]
        queries += [("s", patterns.REDIRECT_PATTERN)] if follow_redirects else []
        names, frontier = set[str](), nodes
        while frontier:
            names |= frontier
            new_names = set(find_equivalent_nodes(self._file_dump.same_as, frontier))
            new_names.update(self._file_dump.resolve_redirects(frontier).values() if follow_redirects else ())
            for variable, pattern in queries:
                triples = self._keep_triples(self._iter_adjacent_triples(variable, frontier, pattern))
                new_names.update(*map(_get_nodes, triples))
            frontier = new_names - names
        return names

    def _fetch_item_text(self, bindings: Iterable[str]) -> list[Triple]:
        """Fetch the descriptions and categories of the nodes in each of `bindings`. An empty one selects all nodes."""
        pattern = patterns.format_item_text_pattern(self._manifest.language)
        return self._keep_triples(
            triple
            for binding in (bindings if self._target.item_text else ())
            for triple in self._endpoint.iter_triples(f"{binding} {pattern}", has_long_objects=True)
        )

    def _fetch_neighbourhood(self, seeds: set[str], category_tables: Iterable[SpillTable]) -> set[str]:
        """Fetch the facts that ingest keeps around `seeds`, and return the visited nodes.

        The categories that `seeds` have in `category_tables` are part of the first hop.
        """
        options, visited, frontier, hubs = self._manifest.graph, set(seeds), seeds, set[str]()
        for hop in range(options.ingest_hops):
            max_degree = options.hub_degree if hop else MAX_SEED_NEIGHBOURS
            triples = self._keep_triples(self._iter_adjacent_triples("s", frontier, self._fact_pattern))
            new_hubs = self._find_hubs(frontier, max_degree) if hop else set()
            triples += self._keep_triples(self._iter_adjacent_triples("o", frontier - new_hubs, self._fact_pattern))
            for hub in sorted(new_hubs):
                triples += self._fetch_hub_sample(hub, max_degree)
            hubs |= new_hubs
            tables, reached_nodes = (self._read_triples(triples).facts, self._file_dump.facts), set[str]()
            reached_nodes.update(*_collect_neighbours("s", seeds, *category_tables).values() if hop == 0 else ())
            for variable in "so":
                for neighbours in _collect_neighbours(variable, frontier, *tables).values():
                    if hop == 0 or len(neighbours) <= max_degree:
                        reached_nodes.update(sorted(neighbours)[:max_degree])
            frontier = reached_nodes - visited
            visited |= frontier
            log.info("Hop %s: %s nodes, %s triples", hop + 1, len(visited), len(self._triples))
        # A hub is not expanded, but keeps its facts with all visited nodes. Only those of the last hop are missing.
        last_hop_triples = self._iter_adjacent_triples("s", frontier if hubs else (), self._fact_pattern)
        self._keep_triples(triple for triple in last_hop_triples if canonicalize_iri(str(triple[2])) in hubs)
        return visited

    def _find_hubs(self, nodes: set[str], max_degree: int) -> set[str]:
        """Return the `nodes` that the endpoint counts over `max_degree` subjects for.

        A hub that a truncated result omits only has all its facts fetched.
        """
        queries = (
            f"SELECT ?o {{ {self._bind_nodes('o', batch)} {self._fact_pattern} }} "
            f"GROUP BY ?o HAVING(COUNT(DISTINCT ?s) > {max_degree})"
            for batch in _iter_batches(nodes)
        )
        return {canonicalize_iri(str(hub)) for query in queries for (hub,) in self._endpoint.run_select("o", query)}

    def _fetch_hub_sample(self, hub: str, max_degree: int) -> list[Triple]:
        """Fetch just enough incoming facts of `hub` for ingest to see that it has over `max_degree` neighbours."""
        page_rows, triples, neighbours = 2 * (max_degree + 1), list[Triple](), set[str]()
        pattern = f"{self._bind_nodes('o', [hub])} {self._fact_pattern}"
        for page in batched(self._endpoint.iter_triples(pattern, page_rows), page_rows, strict=False):
            triples += self._keep_triples(page)
            neighbours |= _collect_neighbours("o", [hub], self._read_triples(page).facts)[hub]
            if len(neighbours) > max_degree:
                break
        return triples
