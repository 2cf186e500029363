"""Assign each dialogue and each interaction to a split."""
