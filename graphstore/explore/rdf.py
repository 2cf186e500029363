"""Convert a selection of the graph to an rdflib graph."""

import re
from urllib.parse import quote

from rdflib import OWL, RDF, RDFS, Graph, Literal, Namespace, URIRef

from graphstore.explore.selection import GraphSelection

SCHEMA_NAMESPACE = Namespace("urn:tailgraph:schema:")
PREDICATE_NAMESPACE = Namespace("urn:tailgraph:predicate:")
NODE_NAMESPACE = Namespace("urn:tailgraph:node:")
_IRI_PATTERN = re.compile(r"""(?:https?://|urn:)[^\x00-\x20<>"{}|\\^`]+""")
_INTERNAL_PROPERTIES = ("key", "hash", "dataset")


def to_rdf(selection: GraphSelection) -> Graph:
    """Return `selection` as RDF triples. An entity whose id is an IRI keeps it.

    Edge properties other than `predicate` are dropped, as a triple cannot have properties.
    """
    graph, iri_by_key = Graph(), {}
    graph.bind("tg", SCHEMA_NAMESPACE)
    graph.bind("fact", PREDICATE_NAMESPACE)
    for label, properties_by_key in selection.nodes.items():
        for key, properties in properties_by_key.items():
            has_iri = label == "Entity" and _IRI_PATTERN.fullmatch(properties["id"])
            node = iri_by_key[key] = URIRef(properties["id"]) if has_iri else NODE_NAMESPACE[quote(key, safe=":")]
            graph.add((node, RDF.type, SCHEMA_NAMESPACE[label]))
            for name, value in properties.items():
                if name not in _INTERNAL_PROPERTIES and value != "":
                    graph.add((node, RDFS.label if name == "name" else SCHEMA_NAMESPACE[name], Literal(value)))
    for source, edge_type, target, properties in selection.edges:
        predicate = OWL.sameAs if edge_type == "SAME_AS" else SCHEMA_NAMESPACE[edge_type]
        if edge_type == "RELATED":
            predicate = PREDICATE_NAMESPACE[quote(properties["predicate"], safe="")]
        graph.add((iri_by_key[source], predicate, iri_by_key[target]))
    return graph
