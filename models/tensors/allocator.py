"""Keep the memory of freed CPU tensors in the process, so that the next training step reuses it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of mallopt(3), with glibc's default limit and the largest thresholds that it selects by itself.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_RETAINING_SETTINGS = {_M_TRIM_THRESHOLD: 2**31 - 1, _M_MMAP_MAX: 0}
_USUAL_SETTINGS = {_M_TRIM_THRESHOLD: 2**26, _M_MMAP_THRESHOLD: 2**25, _M_MMAP_MAX: 2**16}


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Stop glibc from returning memory to the kernel until the block ends. Other C libraries are left as they are.

    Every step frees its large tensors, and faulting their pages in again can take as long as the arithmetic on them.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _RETAINING_SETTINGS.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL_SETTINGS.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
