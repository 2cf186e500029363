"""The types that a model implements and returns."""
