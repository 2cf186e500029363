"""A cache for a function of a batch of texts. `lru_cache` would compute each missing result separately."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from itertools import batched

_TEXTS_PER_BATCH = 128


class BatchCache[T]:
    """The `max_size` most recently used results of `compute_batch`, which has one per text. Threads may share it."""

    def __init__(self, compute_batch: Callable[[Sequence[str]], Iterable[T]], max_size: int) -> None:
        self._compute_batch, self._max_size, self._lock = compute_batch, max_size, threading.Lock()
        self._result_by_text: OrderedDict[str, T] = OrderedDict()  # the least recently used first

    def compute_results(self, texts: Iterable[str]) -> dict[str, T]:
        """Return the result of each of `texts`, computing only those that are not cached."""
        distinct_texts, cached = dict.fromkeys(texts), self._result_by_text
        with self._lock:
            result_by_text = {text: cached[text] for text in distinct_texts if text in cached}
        for batch in batched([text for text in distinct_texts if text not in result_by_text], _TEXTS_PER_BATCH):
            result_by_text.update(zip(batch, self._compute_batch(batch), strict=True))
        with self._lock:
            for text, result in result_by_text.items():
                cached[text] = result
                cached.move_to_end(text)
            while len(cached) > self._max_size:
                cached.popitem(last=False)
        return result_by_text
