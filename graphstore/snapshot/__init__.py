"""A dataset as immutable arrays, written by export and read by training."""

from graphstore.snapshot.ragged import BoolArray, FloatArray, IntArray, Ragged
from graphstore.snapshot.types import Dialogues, Graph, Hyperedges, Interactions, Relations, Snapshot

__all__ = [
    "BoolArray",
    "Dialogues",
    "FloatArray",
    "Graph",
    "Hyperedges",
    "IntArray",
    "Interactions",
    "Ragged",
    "Relations",
    "Snapshot",
]
