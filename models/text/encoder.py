"""Encode passages as unit vectors with a pretrained sentence-transformers model."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from graphstore.errors import InputError
from graphstore.snapshot.ragged import HalfArray
from models.text.batch_cache import BatchCache
from models.text.encoder_files import EncoderFiles, disable_hub_telemetry
from models.text.passages import MAX_MESSAGE_TOKENS

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_CPU_BATCH_SIZE = 32
_GPU_BATCH_SIZE = 256
_MESSAGE_CACHE_SIZE = 4096


class TextEncoder:
    """A sentence encoder that threads may share. It is loaded at its first use, because that takes seconds."""

    def __init__(self, files: EncoderFiles, device: str = "cpu") -> None:
        self.files, self._device = files, device
        self._lock = threading.Lock()  # each call configures the tokenizer's truncation
        self._message_cache = BatchCache(self._encode_new_messages, _MESSAGE_CACHE_SIZE)

    @cached_property
    def _model(self) -> "SentenceTransformer":
        disable_hub_telemetry()
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        directory = self.files.directory
        try:
            model = SentenceTransformer(str(directory), device="cpu", local_files_only=True, trust_remote_code=False)
        except Exception as error:  # each of the libraries that parse the files has its own exceptions
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"The text encoder in {directory} cannot be loaded: {cause}.") from None
        # Reduced precision would make a vector depend on the other passages of its batch.
        return model.float().to(self._device)

    def encode_passages(self, passages: Sequence[str], max_tokens: int) -> HalfArray:
        """Return the unit vectors `[passage_count, text_dim]` of the first `max_tokens` tokens of each passage."""
        with self._lock:
            max_length = min(max_tokens, self._model.max_seq_length or max_tokens)
            vectors = self._model.encode(
                list(passages),
                batch_size=_CPU_BATCH_SIZE if self._device == "cpu" else _GPU_BATCH_SIZE,
                normalize_embeddings=True,
                show_progress_bar=False,
                processing_kwargs={"text": {"max_length": max_length, "truncation": True}},
            )
        return np.asarray(vectors, np.float16)

    def encode_messages(self, passages: Sequence[str]) -> list[HalfArray]:
        """Return the vector `[text_dim]` of each live message. Those that are not cached are encoded in one batch."""
        vector_by_passage = self._message_cache.compute_results(passages)
        return [vector_by_passage[passage] for passage in passages]

    def _encode_new_messages(self, passages: Sequence[str]) -> list[HalfArray]:
        # A view would keep its whole batch in the cache.
        return [vector.copy() for vector in self.encode_passages(passages, MAX_MESSAGE_TOKENS)]
