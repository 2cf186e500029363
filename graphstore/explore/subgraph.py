"""Convert a selection of the graph to a py2neo subgraph. No other module imports py2neo."""

from py2neo import Node, Relationship, Subgraph

from graphstore.explore.selection import GraphSelection


def to_subgraph(selection: GraphSelection) -> Subgraph:
    """Return `selection` as py2neo nodes and relationships, which are not bound to a server."""
    nodes = {
        key: Node(label, **properties)
        for label, properties_by_key in selection.nodes.items()
        for key, properties in properties_by_key.items()
    }
    relationships = [
        Relationship(nodes[source], edge_type, nodes[target], **properties)
        for source, edge_type, target, properties in selection.edges
    ]
    return Subgraph(nodes.values(), relationships)
