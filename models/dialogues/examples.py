"""The training data of a dialogue model, restricted to given splits."""

from functools import cached_property

from graphstore.snapshot import IntArray, Ragged
from models.dialogues.contexts import Contexts
from models.dialogues.corpus import Corpus


class DialogueExamples:
    """One example per message in `splits` that mentions an item, except the first message of each dialogue.

    `targets` holds each example's items. Without `both_speakers`, only the assistant's messages are examples.
    """

    def __init__(
        self, corpus: Corpus, splits: tuple[int, ...], *, use_history: bool, both_speakers: bool = True
    ) -> None:
        self._corpus, self._splits, self._use_history = corpus, splits, use_history
        self._messages = corpus.select_samples(*splits, assistant_only=not both_speakers)
        self.targets = corpus.targets.take_rows(self._messages)

    def contexts(self) -> Contexts:
        """Build the context of each example. The result is large, so it is not cached."""
        return self._corpus.build_contexts(self._messages, use_history=self._use_history)

    @cached_property
    def baskets(self) -> Ragged:
        """Return the distinct items of each dialogue."""
        return self._corpus.select_baskets(*self._splits)

    @property
    def written_baskets(self) -> Ragged:
        """Return `baskets` without those that stand for interactions, oldest first."""
        return self._corpus.select_baskets(*self._splits, written_only=True)

    @cached_property
    def popularity(self) -> IntArray:
        """Return the number of dialogues that mention each item, `[item_count]`."""
        return self._corpus.compute_popularity(*self._splits)
