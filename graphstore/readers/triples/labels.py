"""The labels of nodes. A main label in any usable language precedes an alternative label."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.readers.triples.literals import LiteralTable
from graphstore.readers.triples.predicates import FALLBACK_LANGUAGES


class LabelTable(LiteralTable):
    """The labels in `language`, without a language tag, or in one of `FALLBACK_LANGUAGES`."""

    def __init__(self, language: str) -> None:
        super().__init__([language, "", *FALLBACK_LANGUAGES])
        self._alternative_offset = 2 * len(self._languages)

    def rank_labels(self, language_tags: pa.Array, is_alternative: pa.Array) -> pa.Array:
        """Return the rank of each label, or null if its language is not used."""
        offsets = pc.if_else(is_alternative, self._alternative_offset, 0)
        return pc.add(self.rank_languages(language_tags), offsets).cast(pa.int8())

    def iter_main_labels(self) -> Iterator[pa.Table]:
        """Yield pages of the labels that are not alternative labels."""
        return (page.filter(pc.less(page["rank"], self._alternative_offset)) for page in self)
