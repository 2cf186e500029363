"""Set the `split` of the sources whose file names, directory names or rows give one."""

from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.id_columns import read_ids
from graphstore.readers.split_names import SPLIT_BY_ALIAS, find_named_splits, infer_file_splits
from graphstore.snapshot.types import SPLITS


def set_dialogue_splits(sources: list[DetectedSource]) -> None:
    """Set the `split` that the names of the files or their directories give, and sort `sources` into reading order."""
    split_by_path = infer_file_splits([source.path for source in sources])
    index_by_path = {path: index for index, path in enumerate(split_by_path)}
    sources.sort(key=lambda source: index_by_path[source.path])
    for source in sources:
        if split := split_by_path[source.path]:
            source.options["split"] = split


def set_interaction_splits(sources: list[DetectedSource]) -> None:
    """Set the `split` of the files that are named after one, sort `sources` by it, and unmap other `split` columns.

    A file without a split's name gets none, since it may also contain the held-out pairs.
    """
    line_sources = [source for source in sources if "item_id" in source.columns]
    split_by_path = find_named_splits([source.path for source in line_sources])
    if len({split or "train" for split in split_by_path.values()}) > 1:
        for source in line_sources:
            if split := split_by_path[source.path]:
                source.options["split"] = split
        sources.sort(key=lambda source: SPLITS.index(source.options.get("split", "train")))
    for source in sources:
        if SPLIT_BY_ALIAS.keys().isdisjoint(map(str.lower, read_ids([source], "split"))):
            source.columns.pop("split", None)
