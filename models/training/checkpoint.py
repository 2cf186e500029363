"""The resumable state of a training loop: weights, their moving average, the best epoch's weights and AdamW's state."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim.adamw import adamw

from models.config import TrainingSchedule
from models.tensors.tensor_file import save_tensors

EpochLog = list[dict[str, float]]  # per epoch: "loss", "seconds" and, if the task is validated, "validation"


@torch.no_grad()
def copy_tensors(destinations: list[Tensor], sources: list[Tensor]) -> None:
    """Copy each tensor of `sources` into the corresponding tensor of `destinations`, in place."""
    torch._foreach_copy_(destinations, sources)


class TrainingState:
    """The tensors that training updates and a checkpoint stores. Each list is in the order of `model.parameters()`."""

    def __init__(self, model: nn.Module, schedule: TrainingSchedule) -> None:
        self.model = model
        self.weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self.average_weights = [weight.detach().clone() for weight in self.weights]
        self.best_weights = [weight.detach().clone() for weight in self.weights]
        self._schedule = schedule
        self._optimizer_state = {
            "exp_avg": [torch.zeros_like(weight) for weight in self.weights],
            "exp_avg_sq": [torch.zeros_like(weight) for weight in self.weights],
            "step": [weight.new_zeros(()) for weight in self.weights],
        }

    @torch.no_grad()
    def apply_gradients(self) -> None:
        """Take one AdamW step on the weights that have a gradient.

        This calls the functional form, because `torch.optim.AdamW` imports torch's compiler, and that import takes as
        long as training a small model.
        """
        gradients = {index: weight.grad for index, weight in enumerate(self.weights) if weight.grad is not None}
        weights, first_moments, second_moments, step_counts = (
            [tensors[index] for index in gradients] for tensors in (self.weights, *self._optimizer_state.values())
        )
        adamw(
            weights,
            list(gradients.values()),
            first_moments,
            second_moments,
            [],
            step_counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._schedule.learning_rate,
            weight_decay=self._schedule.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def swap_average_weights(self) -> None:
        """Exchange the model's weights with their moving average. A second call restores both."""
        previous_weights = [weight.detach().clone() for weight in self.weights]
        copy_tensors(self.weights, self.average_weights)
        self.average_weights = previous_weights

    def _get_tensors_by_key(self) -> dict[str, Tensor]:
        """Return each tensor under its checkpoint key, which contains the index of its parameter."""
        groups = {"weights.{}": self.weights, "average.{}": self.average_weights, "best.{}": self.best_weights}
        groups |= {f"optimizer.{{}}.{name}": tensors for name, tensors in self._optimizer_state.items()}
        return {
            key_template.format(index): tensor
            for key_template, tensors in groups.items()
            for index, tensor in enumerate(tensors)
        }

    def list_tensors(self) -> list[Tensor]:
        """Return all the tensors of a checkpoint."""
        return list(self._get_tensors_by_key().values())

    def save_checkpoint(self, path: Path, epoch_log: EpochLog) -> None:
        """Write all tensors to `path` atomically, with `epoch_log` as the file's metadata."""
        path.parent.mkdir(parents=True, exist_ok=True)
        save_tensors(path, self._get_tensors_by_key(), {"epochs": json.dumps(epoch_log)})

    def load_checkpoint(self, path: Path) -> EpochLog:
        """Restore all tensors from `path`, and return the log of the completed epochs."""
        tensors, saved_tensors = self._get_tensors_by_key(), load_file(path)
        copy_tensors(
            [tensors[key] for key in saved_tensors],
            [tensor.to(tensors[key].device) for key, tensor in saved_tensors.items()],
        )
        with safe_open(path, "pt") as file:
            epoch_log: EpochLog = json.loads(file.metadata()["epochs"])
        return epoch_log
