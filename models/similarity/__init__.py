"""Similarity between items, from their co-occurrence and their content, and item vectors that approximate it."""

from models.similarity.item_similarity import ItemSimilarity
from models.similarity.vectors import factorize_similarity

__all__ = ["ItemSimilarity", "factorize_similarity"]
