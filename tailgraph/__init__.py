"""Graph recommenders that control popularity bias. `fit` trains a model on DataFrames, and `load` opens a run.

Importing this package imports nothing else until one of its names is used.
"""

lazy from graphstore.errors import InputError
lazy from models.chat.state import Turn
lazy from tailgraph.api.fitting import fit
lazy from tailgraph.api.model import Model, load

__all__ = ["InputError", "Model", "Turn", "fit", "load"]
