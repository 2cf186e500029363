"""The Transformer encoder-decoder that generates replies."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import IntArray, Ragged
from graphstore.snapshot.types import PAD_INDEX, SLOT_INDEX, UNKNOWN_INDEX
from models.hycorec.config import HyCoRecConfig
from models.layers.attention import AttentionMemory, MultiHeadAttention
from models.replies.decoder import AttentionSource, DecoderLayer, KeyValueCache
from models.replies.prompts import (
    AGE_BUCKET_COUNT,
    END_TOKEN,
    MAX_CONTEXT_WORDS,
    MAX_REPLY_WORDS,
    MENTION_BUCKET_COUNT,
    TURN_BUCKET_COUNT,
    Prompts,
    get_repeat_slot,
)
from models.tensors.device import to_device

_MAX_INPUT_VOCABULARY_SIZE = 6_000  # the most frequent words, which have an embedding
_MAX_OUTPUT_VOCABULARY_SIZE = 2_500  # the most frequent words, which can be generated without copying


class EncodedPrompts(NamedTuple):
    """The decoder's inputs that depend only on the prompts, and so are computed once per reply."""

    memories: list[list[AttentionMemory]]  # one list per decoder layer
    reply_embedding: Tensor  # [batch_size, 1, dim], added to the embedding of every word of the reply
    vocabulary_bias: Tensor  # [batch_size, 1, output_vocabulary_size]
    copy_keys: Tensor  # [batch_size, MAX_CONTEXT_WORDS, dim]
    copy_query: Tensor  # [batch_size, 1, dim]
    context_words: Tensor  # [batch_size, MAX_CONTEXT_WORDS]


class ReplyNetwork(nn.Module):
    """An encoder-decoder with a copy mechanism.

    One softmax covers the output vocabulary, biased by the preference P_rec, and the context words that can be copied.
    The names of the buffers and sub-modules are keys of weights.safetensors.
    """

    row_of: Tensor  # [vocabulary_size + 1]: the row of each word in the embedding table `words`
    written: Tensor  # [output_vocabulary_size]: the output vocabulary, which is the words of the table's first rows

    def __init__(self, vocabulary_size: int, config: HyCoRecConfig) -> None:
        super().__init__()
        dim, heads, dropout = config.reply_dim, config.heads, config.reply_dropout
        self.repeat_slot = get_repeat_slot(vocabulary_size)
        self.register_buffer("row_of", torch.zeros(vocabulary_size + 1, dtype=torch.int64))
        self.register_buffer(
            "written", torch.zeros(min(vocabulary_size + 1, _MAX_OUTPUT_VOCABULARY_SIZE), dtype=torch.int64)
        )
        table_sizes = (
            min(vocabulary_size + 1, _MAX_INPUT_VOCABULARY_SIZE),
            MAX_CONTEXT_WORDS,
            2 * AGE_BUCKET_COUNT,
            MAX_REPLY_WORDS,
            TURN_BUCKET_COUNT,
            MENTION_BUCKET_COUNT,
        )
        tables = [nn.Embedding.from_pretrained(torch.randn(size, dim) * 0.1, freeze=False) for size in table_sizes]
        # Embeddings of: word, context position, message age and role, reply position, turn, and mentioned item count.
        self.words, self.context_places, self.origins, self.places, self.turns, self.named = tables
        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.TransformerEncoderLayer(dim, heads, 2 * dim, 0.0, batch_first=True, norm_first=True)
        self.encoder_norm = nn.LayerNorm(dim)
        self.preference = nn.Sequential(nn.LayerNorm(config.dim), nn.Linear(config.dim, dim))
        self.fuse = MultiHeadAttention(dim, heads)
        self.layers = nn.ModuleList(DecoderLayer(dim, heads, config.beta, dropout) for _ in range(config.reply_layers))
        self.norm = nn.LayerNorm(dim)
        self.bias = nn.Linear(config.dim, len(self.written))
        nn.init.zeros_(self.bias.weight)
        self.copy_key = nn.Linear(dim, dim)

    def fit_vocabulary(self, training_words: IntArray) -> None:
        """Assign embedding rows to the special words, then by frequency in `training_words`. The rest are unknown."""
        counts = np.bincount(training_words, minlength=len(self.row_of))
        counts[[END_TOKEN, UNKNOWN_INDEX, SLOT_INDEX, self.repeat_slot]] = len(training_words) + 1
        frequent_words = np.argsort(-counts, kind="stable")[: self.words.num_embeddings]
        row_by_word = np.full(len(counts), UNKNOWN_INDEX)
        row_by_word[frequent_words] = np.arange(len(frequent_words))
        self.row_of.copy_(torch.from_numpy(row_by_word))
        self.written.copy_(torch.from_numpy(frequent_words[: len(self.written)]))

    def encode_prompts(self, prompts: Prompts) -> EncodedPrompts:
        """Encode the context words and the preferences of `prompts` for the decoder."""
        word_mask = prompts.words != PAD_INDEX
        word_mask[:, 0] = True  # the context may be empty, and attention needs one unmasked position
        embeddings = self.words(self.row_of[prompts.words]) + self.context_places.weight + self.origins(prompts.origins)
        dialogue = self.encoder_norm(self.encoder(self.dropout(embeddings), src_key_padding_mask=~word_mask))
        current = AttentionSource(self.preference(prompts.current), prompts.current_mask)
        history = AttentionSource(self.preference(prompts.history), prompts.history_mask)
        fused = AttentionSource(self.fuse(current.rows, self.fuse.project_memory(*history)), current.mask)
        sources = [AttentionSource(dialogue, word_mask), fused, current, history]
        preference = self.dropout(functional.layer_norm(prompts.fused, prompts.fused.shape[1:]))[:, None]
        return EncodedPrompts(
            memories=[layer.project_memories(sources) for layer in self.layers if isinstance(layer, DecoderLayer)],
            reply_embedding=(self.turns(prompts.turn) + self.named(prompts.mentioned_item_count))[:, None],
            vocabulary_bias=self.bias(preference * 0.1),
            copy_keys=self.copy_key(dialogue) * dialogue.shape[2] ** -0.5,
            copy_query=self.preference(prompts.fused)[:, None],
            context_words=prompts.words,
        )

    def forward(
        self,
        encoded: EncodedPrompts,
        previous_words: Tensor,
        positions: Tensor,
        caches: list[KeyValueCache] | None = None,
    ) -> Tensor:
        """Return next-word logits `[batch_size, length, output_vocabulary_size + MAX_CONTEXT_WORDS]`.

        `previous_words` is `[batch_size, length]`. With `caches`, its second axis indexes candidate replies instead.
        """
        hidden = self.dropout(
            self.words(self.row_of[previous_words]) + self.places(positions) + encoded.reply_embedding
        )
        for layer_index, layer in enumerate(self.layers):
            hidden = layer(hidden, encoded.memories[layer_index], caches[layer_index] if caches else None)
        hidden = self.norm(hidden)
        vocabulary_logits = hidden @ self.words.weight[: len(self.written)].T + encoded.vocabulary_bias
        copy_logits = (hidden + encoded.copy_query) @ encoded.copy_keys.mT
        is_special_word = encoded.context_words[:, None] <= SLOT_INDEX
        return torch.cat([vocabulary_logits, copy_logits.masked_fill(is_special_word, -1e4)], 2)

    def compute_negative_log_likelihood(self, prompts: Prompts, replies: Ragged) -> Tensor:
        """Return the negative log-likelihood of `replies`, summed over their words.

        A word's probability is that of generating it plus that of copying any of its occurrences in the context. A word
        that can be neither generated nor copied is scored as the unknown word.
        """
        words = to_device(replies.to_padded(-1), prompts.words.device)
        previous_words = functional.pad(words[:, :-1].clamp(min=0), (1, 0), value=END_TOKEN)
        logits = self(self.encode_prompts(prompts), previous_words, torch.arange(words.shape[1], device=words.device))
        copy_mask = (prompts.words[:, None] == words[..., None]) & (words[..., None] > SLOT_INDEX)
        word_rows = self.row_of[words.clamp(min=0)]
        is_in_vocabulary = (word_rows < len(self.written)) & (word_rows != UNKNOWN_INDEX)
        copy_columns = torch.arange(len(self.written), logits.shape[2], device=words.device).expand_as(copy_mask)
        # Both are [batch_size, length, 1 + MAX_CONTEXT_WORDS]: the word's vocabulary column, then every copy column.
        columns = torch.cat([torch.where(is_in_vocabulary, word_rows, UNKNOWN_INDEX)[..., None], copy_columns], 2)
        is_match = torch.cat([(is_in_vocabulary | ~copy_mask.any(2))[..., None], copy_mask], 2)
        log_likelihoods = logits.log_softmax(2).gather(2, columns).masked_fill(~is_match, -1e4).logsumexp(2)
        loss: Tensor = -(log_likelihoods * (words >= 0)).sum()
        return loss
