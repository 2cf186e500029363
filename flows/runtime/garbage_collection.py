"""The garbage collector's settings for a process that runs one command or one flow run."""

import atexit
import gc
import sys


def reduce_garbage_collection() -> None:
    """Collect garbage less often, and not at exit.

    Importing pandas, torch or Prefect creates many objects that live until exit. Scanning them for garbage,
    repeatedly during the import and again at exit, would take a third of a short command's time.
    """
    gc.set_threshold(10_000)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # the text encoder imports it, and it reports uncollected objects as leaks
        gc.freeze()
