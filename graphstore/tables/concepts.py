"""Build the Concept tables: keywords of the items, reviews and training dialogues, and their ConceptNet neighbours."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphstore.mentions.linker import MentionLinker
from graphstore.readers.dialogues import Dialogue
from graphstore.readers.frames import iter_rows
from graphstore.readers.triples.conceptnet import ConceptNet
from graphstore.tables.tables import GraphTables
from graphstore.text.idf import compute_idf
from graphstore.text.title_parser import split_title
from graphstore.text.tokens import normalize_to_bytes

DESCRIPTION_WEIGHT = 0.5  # keywords of the title and genres have weight 1
MAX_REVIEW_KEYWORDS = 16
_TEXTS_PER_BATCH = 4000


def add_concepts(
    tables: GraphTables, conceptnet: ConceptNet, items: pd.DataFrame, reviews: pd.DataFrame, dialogues: list[Dialogue]
) -> list[str]:
    """Add the Concept nodes, their relations and the item and review keywords to `tables`, and return the concepts.

    Validation and test dialogues do not affect the result.
    """
    extractor = _KeywordExtractor(conceptnet.words)
    tables.set_edges("Item", "MENTIONS", "Concept", extractor.build_item_edges(items))
    tables.set_edges("Review", "MENTIONS", "Concept", extractor.build_review_edges(reviews))
    training_texts = (
        message.text for dialogue in dialogues if dialogue.split == "train" for message in dialogue.messages
    )
    concepts, relations = conceptnet.extract_neighbourhood(
        extractor.collect_keywords(chain(items["title"], training_texts))
    )
    tables.set_nodes("Concept", ((word, word, word) for word in concepts))
    tables.set_edges("Concept", "RELATED", "Concept", relations[["head", "tail", "predicate", "weight"]])
    return concepts


class _KeywordExtractor:
    """Finds ConceptNet's `words` in texts, and records which have occurred. A word's index is its sorted position."""

    def __init__(self, words: Collection[str]) -> None:
        sorted_words = sorted(words)
        self._words, self._is_seen = pd.array(sorted_words, "str"), np.zeros(len(sorted_words), bool)
        linker, index_by_word = MentionLinker({}, {}, words), {word: index for index, word in enumerate(sorted_words)}
        self._get_keyword_indices = cache(
            lambda chunk: [index_by_word[keyword] for keyword in linker.extract_keywords(chunk)]
        )

    def build_item_edges(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return a weighted edge from each item to each keyword of its title, genres and description."""
        names = (f"{split_title(title)[0]} {genres}" for title, genres in iter_rows(items, "title", "genres"))
        batches = [
            batch.assign(weight=weight)
            for texts, weight in ((names, 1.0), (items["description"], DESCRIPTION_WEIGHT))
            for batch in self._iter_keyword_counts(texts)
        ]
        return self._build_edges(items["item_id"], pd.concat(batches).drop_duplicates(["row", "word"]))

    def build_review_edges(self, reviews: pd.DataFrame) -> pd.DataFrame:
        """Return an edge from each review to each of its top keywords by TF-IDF. Ties are broken alphabetically."""
        batches, top_keywords = list(self._iter_keyword_counts(reviews["text"])), []
        document_frequencies = np.sum(
            [np.bincount(batch["word"], minlength=len(self._words)) for batch in batches], axis=0
        )
        idf = compute_idf(document_frequencies, len(reviews))
        for batch in batches:
            # Multiples of 1/16 sum exactly in any order, so both engines rank the sums identically.
            weights = batch["count"].to_numpy() * idf[batch["word"].to_numpy()]
            weighted = batch.assign(weight=np.round(16 * weights) / 16)
            ranked = weighted.sort_values("weight", ascending=False, kind="stable")
            top_keywords.append(ranked.groupby("row").head(MAX_REVIEW_KEYWORDS))
        return self._build_edges(reviews["id"], pd.concat(top_keywords).sort_values("row", kind="stable"))

    def collect_keywords(self, texts: Iterable[str]) -> list[str]:
        """Return every keyword of `texts` and of all texts processed before."""
        deque(self._iter_keyword_counts(texts), 0)  # exhausting the iterator updates `_is_seen`
        return list(self._words[self._is_seen])

    def _iter_keyword_counts(self, texts: Iterable[str]) -> Iterator[pd.DataFrame]:
        """Yield at least one batch with the columns `row` (text index), `word` and `count`, sorted by row and word."""
        text_iterator, first_row = iter(texts if len(self._words) else ()), 0
        while (batch := list(map(normalize_to_bytes, islice(text_iterator, _TEXTS_PER_BATCH)))) or not first_row:
            chunks = pc.ascii_split_whitespace(pa.array(batch, pa.large_string()))
            encoded_chunks = chunks.flatten().dictionary_encode()  # so that each distinct chunk is tokenized once
            words_by_chunk = pa.array(
                map(self._get_keyword_indices, encoded_chunks.dictionary.to_pylist()), pa.list_(pa.int32())
            )
            words = words_by_chunk.take(encoded_chunks.indices)
            rows = pc.list_parent_indices(chunks).take(pc.list_parent_indices(words)).to_numpy() + first_row
            pairs, counts = np.unique(rows << 32 | words.flatten().to_numpy(), return_counts=True)
            frame = pd.DataFrame({"row": pairs >> 32, "word": pairs & 0xFFFFFFFF, "count": counts}, dtype="int32")
            self._is_seen[frame["word"]] = True
            first_row += _TEXTS_PER_BATCH
            yield frame

    def _build_edges(self, ids: pd.Series[str], keywords: pd.DataFrame) -> pd.DataFrame:
        endpoints = {
            "source": ids.array.take(keywords["row"].to_numpy()),
            "target": self._words.take(keywords["word"].to_numpy()),
        }
        return pd.DataFrame(endpoints).assign(weight=keywords["weight"].to_numpy())
