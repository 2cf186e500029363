"""Pretrained vectors and frequency ranks of about 22,000 English words, from `tools/language/word_vectors.py`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

WORD_VECTORS_PATH = Path(__file__).parent / "languages" / "en.safetensors"
VECTOR_DIM = 64
QUANTIZATION_SCALE = 24  # the stored integer of one standard deviation
UNKNOWN_RANK = 30_000  # above that of every known word


class WordVectors(NamedTuple):
    """The vectors of the known words, in descending order of frequency."""

    rank_by_word: dict[str, int]
    # [UNKNOWN_RANK + 1, VECTOR_DIM + 1], by rank: the vector, which is zero for an unknown word, then the log rank
    table: NDArray[np.float32]


@cache
def load_word_vectors() -> WordVectors:
    """Load the English word vectors."""
    with safe_open(WORD_VECTORS_PATH, "numpy") as file:
        words, vectors = file.metadata()["words"].split(), file.get_tensor("vectors")
    table = np.zeros((UNKNOWN_RANK + 1, VECTOR_DIM + 1), np.float32)
    table[: len(words), :VECTOR_DIM] = vectors / np.float32(QUANTIZATION_SCALE)
    table[:, VECTOR_DIM] = np.log(np.arange(1, UNKNOWN_RANK + 2) / 1000)
    return WordVectors({word: rank for rank, word in enumerate(words)}, table)


def get_word_rank(word: str) -> int:
    """Return the frequency rank of the lowercase `word` in books and encyclopedias, or `UNKNOWN_RANK`."""
    return load_word_vectors().rank_by_word.get(word, UNKNOWN_RANK)
