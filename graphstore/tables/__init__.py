"""Convert a dataset's source files to the node and edge tables of the store. Start reading at `build`."""

from graphstore.tables.build import build_tables
from graphstore.tables.tables import GraphTables

__all__ = ["GraphTables", "build_tables"]
