"""Each passage is encoded once, whatever happens to the cache or to the process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from models.text import vector_cache
from models.text.vector_cache import encode_with_cache

PASSAGES = ["a scary film", "", "my secret", "a horror movie", "my secret", "an electric kettle"]
DISTINCT_PASSAGES = sorted(set(PASSAGES) - {""})


@pytest.fixture
def encoded_passages(encoder, monkeypatch):
    """Return a list of the passages that `encoder` encodes from now on, two to a shard."""
    passages, encode_passages = [], encoder.encode_passages

    def record_passages(batch, max_tokens):
        passages.extend(batch)
        return encode_passages(batch, max_tokens)

    monkeypatch.setattr(vector_cache, "_SHARD_SIZE", 2)
    monkeypatch.setattr(encoder, "encode_passages", record_passages)
    return passages


def encode(encoder, passages=PASSAGES, max_tokens=16):
    return encode_with_cache(encoder, passages, max_tokens, "passages")


def test_vectors_are_aligned_and_cached_without_their_text(encoder, encoded_passages, cache_directory):
    vectors = encode(encoder)
    assert np.array_equal(encode(encoder, PASSAGES[::-1]), vectors[::-1])
    assert sorted(encoded_passages) == DISTINCT_PASSAGES
    assert (vectors.shape, vectors.dtype) == ((6, 384), np.float16)
    cosines = vectors.astype(float) @ vectors.astype(float).T
    assert cosines.diagonal() == pytest.approx([1, 0, 1, 1, 1, 1], abs=2e-3)
    assert cosines[0, 3] > 0.8 > 0.3 > cosines[0, 5]
    assert vectors[2] == pytest.approx(encoder.encode_passages(["my secret"], 16)[0], abs=2e-4)  # without a batch
    assert not any(b"secret" in path.read_bytes() for path in cache_directory.glob("*/*"))


def test_token_limit_truncates_and_is_part_of_the_key(encoder):
    passages = ["a scary film", "a scary dog"]
    assert not np.array_equal(*encode(encoder, passages))
    assert np.array_equal(*encode(encoder, passages, max_tokens=4))  # two of the tokens are [CLS] and [SEP]


def test_only_the_passages_of_a_damaged_shard_are_encoded_again(encoder, encoded_passages, cache_directory):
    expected = encode(encoder)
    shard_path, _ = cache_directory.glob("*/*.safetensors")
    shard_path.write_bytes(shard_path.read_bytes()[:-100])
    assert np.array_equal(encode(encoder), expected)
    assert len(encoded_passages) == 4 + 2


def test_interrupted_encoding_keeps_finished_shards(encoder, encoded_passages, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vector_cache, "show_progress", lambda *arguments: nullcontext(interrupt))
        encode(encoder)
    assert len(encoded_passages) == 2
    encode(encoder)
    assert sorted(encoded_passages) == DISTINCT_PASSAGES


def test_concurrent_callers_share_the_work(encoder, encoded_passages):
    with ThreadPoolExecutor(2) as executor:
        assert np.array_equal(*executor.map(encode, [encoder, encoder]))
    assert sorted(encoded_passages) == DISTINCT_PASSAGES


def test_unwritable_cache_is_reported_once(encoder, encoded_passages, tmp_path, caplog):
    (tmp_path / "home").touch()
    assert encode(encoder).any(1).tolist() == [bool(passage) for passage in PASSAGES]
    assert caplog.text.count("cannot be written") == 1
