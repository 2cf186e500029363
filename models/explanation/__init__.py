"""Explanations: attribution of scores to a model's inputs, and the graph paths and phrases that express them."""
