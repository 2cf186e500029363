"""How the store records the split of interactions: in the `fold` of each pair, and in the dataset's counts."""

from collections.abc import Mapping

from graphstore.filesystem.settings import FOLD_COUNT
from graphstore.snapshot.types import NO_FOLD

# The `fold` of a training, a validation and a test pair whose split does not depend on `split.fold`.
FOLD_BY_SPLIT = (NO_FOLD, FOLD_COUNT, FOLD_COUNT + 1)

# Names of diagnostic counts, which are stored in the Dataset node.
METHOD_COUNT_PREFIX = "interactions split by method "
GIVEN_VALIDATION_COUNT_NAME = "given valid interactions"
POSTED_COUNT_NAME = "posted interactions"  # present only if no file has interactions
GIVEN_TEST_COUNT_NAME = "given test interactions"
COLD_COUNT_NAME = "cold items"


def get_split_method(counts: Mapping[str, int]) -> str | None:
    """Return the `split.method` that the diagnostic `counts` record, such as "last" or "last, cold-items"."""
    methods = [name.removeprefix(METHOD_COUNT_PREFIX) for name in counts if name.startswith(METHOD_COUNT_PREFIX)]
    return ", ".join([*methods, *["cold-items"] * (COLD_COUNT_NAME in counts)]) or None
