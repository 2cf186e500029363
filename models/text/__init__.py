"""Sentence vectors of items, reviews and messages, from a pretrained encoder."""
