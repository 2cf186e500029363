"""Tests of `BatchCache`."""

from models.text.batch_cache import BatchCache


def test_only_missing_texts_are_computed_and_least_recently_used_is_evicted():
    batches = []

    def compute_lengths(texts):
        batches.append(list(texts))
        return map(len, texts)

    cache = BatchCache(compute_lengths, max_size=2)
    assert cache.compute_results(["a", "bb", "a"]) == {"a": 1, "bb": 2}
    assert cache.compute_results(["a", "ccc"]) == {"a": 1, "ccc": 3}
    assert cache.compute_results(["a", "bb", "ccc"]) == {"a": 1, "bb": 2, "ccc": 3}
    assert cache.compute_results([]) == {}
    assert batches == [["a", "bb"], ["ccc"], ["bb"]]
