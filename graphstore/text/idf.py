"""Inverse document frequency, for selecting words by TF-IDF."""

import math

import numpy as np
from numpy.typing import NDArray


def compute_idf(document_frequencies: NDArray[np.int64], document_count: int) -> NDArray[np.float64]:
    """Compute `log(1 + document_count / frequency)` for each word. A frequency of 0 counts as 1.

    The last bit of `np.log` can depend on the CPU, which would reorder ties, so this uses `math.log`.
    """
    return np.array([math.log(1 + document_count / max(frequency, 1)) for frequency in document_frequencies.tolist()])
