"""Fit, evaluate, save and promote a run."""
