"""EASE for dialogues, with each dialogue treated as one user."""

from torch import Tensor

from models.baselines.item_item import ItemItemModel
from models.dialogues.contexts import Contexts
from models.tensors.device import to_device


class DialogueEASE(ItemItemModel[Contexts]):
    """EASE whose input x is a weighted sum of the items mentioned so far and the items of the user's history."""

    # The L2 penalty λ; the decay per mentioned item; the weight of the history.
    SETTINGS_GRID = (10, 30, 100, 300, 1000, 3000, 10_000), (0.5, 0.7, 1), (0, 0.3, 1, 3)
    SOLVER_SETTING_COUNT = 1

    def score_related_items(self, contexts: Contexts) -> Tensor:
        _, decay, history_weight = self.settings.tolist()
        return self.score_mentioned_items(contexts, decay).add_(self.score_history(contexts), alpha=history_weight)

    def score_mentioned_items(self, contexts: Contexts, decay: float) -> Tensor:
        """Return `x B`, `[batch_size, item_count]`, for the mentioned items weighted by `decay` per position."""
        return self.apply_weights(contexts.named_items(self.items, decay))

    def score_history(self, contexts: Contexts) -> Tensor:
        """Return `x B`, `[batch_size, item_count]`, for the history's items. Each distinct history is scored once."""
        histories = contexts.histories
        return self.apply_weights(histories.compute_recency_weights(self.items)).index_select(
            0, to_device(histories.of_sample, self.device)
        )
