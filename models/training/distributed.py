"""Data-parallel training under `torchrun`. Without it there is one process, and these functions do nothing.

Every process runs the whole training. Each computes the gradient of its share of a batch, and all apply the mean.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from graphstore.errors import InputError


def get_rank() -> int:
    """Return the index of this process."""
    return int(distributed.get_rank()) if distributed.is_initialized() else 0


def get_process_count() -> int:
    """Return the number of processes that train the run."""
    return int(distributed.get_world_size()) if distributed.is_initialized() else 1


@contextmanager
def join_processes(device: torch.device) -> Iterator[torch.device]:
    """Join the processes that `torchrun` started, if it did, and yield this one's device: a GPU of its own for CUDA."""
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        if int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count():
            raise InputError(
                f"torchrun started {os.environ['LOCAL_WORLD_SIZE']} processes on a host with "
                f"{torch.cuda.device_count()} GPUs. Set --nproc-per-node to the GPU count, or pass --device cpu."
            )
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def broadcast_value[T](value: T) -> T:
    """Return the first process's `value`, so that all take the same decision."""
    values = [value]
    if get_process_count() > 1:
        distributed.broadcast_object_list(values, src=0)
    return values[0]


def broadcast_tensors(tensors: list[Tensor]) -> None:
    """Overwrite `tensors` with those of the first process."""
    for tensor in tensors if get_process_count() > 1 else ():
        distributed.broadcast(tensor.detach(), src=0)


def average_gradients(weights: list[Tensor]) -> None:
    """Replace the gradients of `weights` with their mean over the processes, in one exchange. A missing one is 0."""
    if (process_count := get_process_count()) == 1:
        return
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    distributed.all_reduce(total := torch.cat([gradient.flatten() for gradient in gradients]))
    means = total.div_(process_count).split([weight.numel() for weight in weights])
    for weight, gradient, mean in zip(weights, gradients, means, strict=True):
        weight.grad = gradient.copy_(mean.view_as(gradient))
