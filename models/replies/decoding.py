"""Sample candidate replies with a key-value cache."""

import torch
from torch import Tensor

from graphstore.snapshot.types import UNKNOWN_INDEX
from models.layers.attention import AttentionMemory
from models.replies.decoder import KeyValueCache
from models.replies.network import EncodedPrompts, ReplyNetwork
from models.replies.prompts import END_TOKEN, MAX_REPLY_WORDS, Prompts

_SAMPLING_TOP_K = 20


def _select_memory_rows(memory: AttentionMemory, rows: Tensor) -> AttentionMemory:
    mask = None if memory.mask is None else memory.mask[rows]
    return AttentionMemory(memory.keys.index_select(0, rows), memory.values.index_select(0, rows), mask)


def _select_prompt_rows(encoded: EncodedPrompts, rows: Tensor) -> EncodedPrompts:
    memories = [[_select_memory_rows(memory, rows) for memory in layer] for layer in encoded.memories]
    return EncodedPrompts(memories, *(field[rows] for field in encoded[1:] if isinstance(field, Tensor)))


@torch.no_grad()
def sample_replies(
    network: ReplyNetwork, prompts: Prompts, candidate_count: int, temperature: float, generator: torch.Generator
) -> Tensor:
    """Return word indices `[prompt_count, candidate_count, MAX_REPLY_WORDS]`, padded with `END_TOKEN`.

    Words are drawn by top-k sampling with the Gumbel-max trick. A `temperature` of 0 gives greedy decoding.
    """
    device, encoded = prompts.words.device, network.encode_prompts(prompts)
    replies = torch.full((len(prompts.words), candidate_count, MAX_REPLY_WORDS), END_TOKEN, device=device)
    # The batch contains `replies[active_rows[:, None], active_columns]`, and shrinks as they finish.
    active_rows = torch.arange(len(replies), device=device)
    active_columns = torch.arange(candidate_count, device=device).expand(len(replies), -1)
    words, caches = replies[:, :, 0].clone(), [KeyValueCache() for _ in network.layers]
    for position in range(MAX_REPLY_WORDS):
        logits = network(encoded, words, torch.tensor(position, device=device), caches)
        logits[..., UNKNOWN_INDEX] = -torch.inf
        logits[..., network.row_of[network.repeat_slot]] -= 1e4 * (prompts.mentioned_item_count[active_rows, None] == 0)
        if position == 0:
            logits[..., END_TOKEN] = -torch.inf
        top = logits.topk(min(_SAMPLING_TOP_K, logits.shape[2]))
        noise = torch.empty(len(words), candidate_count, top.values.shape[2]).exponential_(generator=generator)
        gumbel_noise = -noise.to(device).take_along_dim(active_columns[..., None], 1).log()
        columns = top.indices.gather(2, (top.values + temperature * gumbel_noise).argmax(2, keepdim=True)).squeeze(2)
        word_by_column = torch.cat([network.written.expand(len(active_rows), -1), encoded.context_words], 1)
        next_words = word_by_column.gather(1, columns)
        words = next_words if position == 0 else next_words.masked_fill(words == END_TOKEN, END_TOKEN)
        replies[active_rows[:, None], active_columns, position] = words

        is_finished = words == END_TOKEN
        unfinished_counts = (~is_finished).sum(1)
        if not (width := int(unfinished_counts.max())):
            break
        kept_rows = torch.arange(len(words), device=device)
        # Removing finished prompts copies every memory, so it is deferred until more than 15% have finished.
        if unfinished_counts.count_nonzero() < 0.85 * len(words):
            kept_rows = kept_rows[unfinished_counts > 0]
            active_rows, encoded = active_rows[kept_rows], _select_prompt_rows(encoded, kept_rows)
        kept = kept_rows[:, None], is_finished[kept_rows].argsort(dim=1, stable=True)[:, :width]
        cache_rows = (kept[0] * words.shape[1] + kept[1]).flatten()
        words, active_columns = words[kept], active_columns[kept]
        for cache in caches:
            cache.memory = cache.memory and _select_memory_rows(cache.memory, cache_rows)
    return replies
