"""Texts about nodes, such as labels and descriptions, ranked by how well their language matches the dataset's."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.readers.triples.spill import SpillTable


class LiteralTable(SpillTable):
    """Rows of a node (`head`), a text (`tail`) and the text's `rank`, where lower is better.

    `languages` are in order of priority, and "" stands for a literal without a language tag.
    """

    max_page_bytes = 2**25  # a page of abstracts would otherwise take hundreds of megabytes

    def __init__(self, languages: Iterable[str]) -> None:
        super().__init__(head=pa.string(), tail=pa.string(), rank=pa.int8())
        self._languages = list(dict.fromkeys(languages))

    def rank_languages(self, language_tags: pa.Array) -> pa.Array:
        """Return the rank of each tag, or null if its language is not used. `en` precedes regional tags: `en-gb`."""
        encoded_tags = language_tags.fill_null("").dictionary_encode()
        tag_ranks = [
            2 * self._languages.index(language) + (tag != language) if language in self._languages else None
            for tag in encoded_tags.dictionary.to_pylist()
            for language in [tag.partition("-")[0]]
        ]
        return pa.array(tag_ranks, pa.int8()).take(encoded_tags.indices)

    def select_best_texts(self, nodes: pa.Array, entities: pa.Array) -> dict[str, str]:
        """Return the text of each of `entities`, where `nodes[i]` is a name of `entities[i]`.

        Of several texts with the best rank, the first in sort order is taken.
        """
        rows = self.select_rows("head", nodes)
        rows = rows.append_column("entity", entities.take(pc.index_in(rows["head"], nodes)))
        rows = rows.sort_by([("rank", "ascending"), ("tail", "ascending")])
        best_rows = rows.group_by("entity", use_threads=False).aggregate([("tail", "first")]).to_pydict()
        return dict(zip(best_rows["entity"], best_rows["tail_first"], strict=True))
