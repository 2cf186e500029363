"""Accuracy, popularity bias and text metrics."""
