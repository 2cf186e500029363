"""Materialize hyperedges and popularity nodes with Cypher."""
