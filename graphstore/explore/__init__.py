"""Inspect the stored graph: saved queries, the hyperedges of a node, and conversion to py2neo and RDF."""
