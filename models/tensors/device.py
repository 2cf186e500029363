"""Device selection and host-to-device transfer."""

import logging
from typing import Any

import torch
from numpy.typing import NDArray

from graphstore.errors import InputError
from graphstore.snapshot import Ragged

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """Return the device called `name`. `auto` selects a CUDA GPU that the installed torch supports, else the CPU.

    For `auto` and `cuda`, the result has no index if torch supports every GPU, and else the first supported one's.
    """
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    requested_names = [gpu_name for gpu_name in gpu_names if name in ("auto", "cuda", gpu_name)]
    if not requested_names:
        raise InputError(
            f"This machine has no device '{name}'. Choose one of {', '.join(['auto', 'cpu', *gpu_names])}."
        )
    incompatibilities = [_describe_incompatibility(gpu_name) for gpu_name in requested_names]
    if not any(incompatibilities):
        return torch.device("cuda" if name == "auto" else name)
    cause = " ".join(filter(None, incompatibilities))
    if None in incompatibilities:
        device = torch.device(requested_names[incompatibilities.index(None)])
        log.warning("%s Using %s.", cause, device)
        return device
    if name != "auto":
        raise InputError(f"{cause} Install a build of torch for this GPU, or pass --device cpu.")
    log.warning("%s Using the CPU. To use the GPU, install a build of torch for it.", cause)
    return torch.device("cpu")


def _describe_incompatibility(gpu_name: str) -> str | None:
    """Return why the installed torch cannot run kernels on the GPU `gpu_name`, or None if it can.

    A binary runs on GPUs of its major compute capability, from its minor one up. Without such a binary, the driver
    may still compile torch's PTX, which only a kernel launch shows. A launch allocates a CUDA context, so it is not
    used to test every GPU.
    """
    major, minor = torch.cuda.get_device_capability(gpu_name)
    architectures = torch.cuda.get_arch_list()
    if any(f"sm_{major}{binary_minor}" in architectures for binary_minor in range(minor + 1)):
        return None
    try:
        torch.ones(1, device=gpu_name).item()
    except RuntimeError:
        return (
            f"torch {torch.__version__} does not support the GPU {gpu_name}, whose compute capability is "
            f"{major}.{minor}: it was built for {', '.join(architectures)}."
        )
    return None


def to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Transfer `array` to `device` without blocking, so the host can build the next batch while a GPU computes."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def to_tensor_index(rows: Ragged, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the row and column indices that select each row's values in a `[len(rows), item_count]` tensor."""
    return to_device(rows.row_indices, device), to_device(rows.values, device)
