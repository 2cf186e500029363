"""Read the splits that the sources of interactions name, and resolve the pairs that are in several."""

import numpy as np
import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.catalogue.vocabulary import Kind
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import format_ignore_hint
from graphstore.readers.rows.invalid_rows import reject_rows
from graphstore.readers.split_names import SPLIT_BY_ALIAS
from graphstore.snapshot.types import SPLITS, TRAIN

NO_SPLIT = len(SPLITS)  # greater than every split, so that a minimum ignores it


def parse_splits(source: Source, table: pd.DataFrame) -> np.ndarray:
    """Return each row's split: that of its `split` cell, or else `source.split`, or else `NO_SPLIT`.

    An unmapped column that names no split, such as one of split payments, is ignored.
    """
    default_split = SPLITS.index(source.split) if source.split else NO_SPLIT
    if "split" in table:
        codes, labels = pd.factorize(table["split"])
        names = [SPLIT_BY_ALIAS.get(label.lower()) for label in labels]
        if "split" in source.columns or any(names):
            splits = np.array([SPLITS.index(name) if name else default_split for name in names], np.int8)
            is_invalid = (table["split"] != "") & ~np.array(list(map(bool, names)), bool)[codes]
            message = f"the split {{}} is not one of {', '.join(SPLITS)}. {format_ignore_hint('split')}"
            reject_rows(source, table["split"], is_invalid, message)
            return np.asarray(splits[codes])
    return np.full(len(table), default_split, np.int8)


def resolve_given_splits(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with one `split` for all rows of a pair: the earliest that they name, or else TRAIN.

    The rows of a pair's later splits are dropped, so they change neither its weight nor its timestamp.
    """
    named_splits = events["split"].where(events["kind"] < Kind.SKIP, NO_SPLIT)
    pair_splits = named_splits.groupby(events["pair"]).transform("min")
    is_later = (named_splits > pair_splits) & (named_splits != NO_SPLIT)
    if len(repeated_rows := events[is_later].drop_duplicates("pair")):
        SourceLocation().report_note(
            f"{len(repeated_rows):,} user-item pairs are in several splits, such as "
            f"{tuple(repeated_rows.iloc[0][['user_id', 'item_id']])}. Each stays in the earliest of them."
        )
    return events.assign(split=pair_splits.replace(NO_SPLIT, TRAIN))[~is_later]
