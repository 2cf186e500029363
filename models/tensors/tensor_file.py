"""Write tensors to a safetensors file."""

import os
import re
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from graphstore.filesystem.atomic import write_atomically


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write the contiguous `tensors` to `path` atomically, without a serialized copy in memory.

    Unlike with `save_file` alone, the mode follows the umask, and a lack of space raises `DiskFullError`.
    """
    with write_atomically(path) as temporary_path:
        try:
            save_file(tensors, temporary_path, metadata)
        except SafetensorError as error:
            if match := re.search(r"\(os error (\d+)\)", str(error)):  # Rust's format of an errno
                raise OSError(int(match[1]), os.strerror(int(match[1])), str(path)) from None
            raise
