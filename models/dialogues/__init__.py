"""Samples, the base network and the loss for recommending within a dialogue."""
