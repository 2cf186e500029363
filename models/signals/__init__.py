"""The scores, besides a network's, that the blend and the reranker combine."""
