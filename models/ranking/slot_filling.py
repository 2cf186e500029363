"""Fill the slots of generated replies with ranked items, and convert the words to text."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from graphstore.snapshot.types import SLOT_INDEX
from graphstore.text.tokens import HAN_RANGE, ITEM_SLOT
from models.dialogues.contexts import Contexts
from models.ranking.hycorec_ranker import HyCoRecRanker
from models.replies.decoding import sample_replies
from models.replies.prompts import END_TOKEN, MAX_REPLY_WORDS, build_prompts, get_repeat_slot

_CJK_RANGES = f"{HAN_RANGE}\u3000-\u303f\uff00-\uffef"  # Han characters, CJK punctuation and full-width forms
_EXTRA_SPACE_PATTERN = re.compile(rf" (?=[.,!?;:)%{_CJK_RANGES}])|(?<=[({_CJK_RANGES}]) ")
_CAPITALIZATION_PATTERN = re.compile(r"(?:^|(?<=[.!?] ))[a-z]|\bi\b")  # a sentence's first letter, or the pronoun "i"
_MAX_INTRODUCTION_WORDS = 9
# The words that an introduction may contain. None of them can state a fact about the item.
_INTRODUCTION_WORD_PATTERN = re.compile(
    rf"[{_CJK_RANGES},]+|i|you|have|seen|ever|how|what|about|would|might|may|will|should|could|like|love|enjoy|try"
    r"|watch|check|out|recommend|suggest|also|is|a|another|good|great|one|movie|film|book|maybe|perhaps|think|then"
    r"|well|ok|okay|really|yet"
)
_EXCLUDED_PREFIX_PATTERN = re.compile(r"i have|great|good")  # these start a comment rather than a recommendation
_QUESTION_PATTERN = re.compile(r"(?:\w+,? )?(?:have you|how about|what about)", re.IGNORECASE)


class FilledReply(NamedTuple):
    """A reply whose slots have been filled."""

    text: str
    words: list[int]  # word indices, with SLOT_INDEX for each item
    items: list[int]  # in slot order


@torch.no_grad()
def generate_filled_replies(
    ranker: HyCoRecRanker,
    contexts: Contexts,
    scores: Tensor,
    tail: float,
    generator: torch.Generator,
    format_item: Callable[[int], str],
) -> list[FilledReply]:
    """Generate a reply for each context, and fill its slots with the best items by `scores` and `tail`."""
    assert ranker.reply_generator
    replies = ranker.reply_generator.generate_replies(contexts, generator)
    top_items, scores = ranker.rank_top_items(scores, contexts, tail, MAX_REPLY_WORDS), scores.cpu()
    vocabulary, filled_replies = ranker.graph.vocabulary, []
    for row in range(len(contexts)):
        mentioned_items = contexts.items.what[row]
        mentioned_items = mentioned_items[(-scores[row].numpy()[mentioned_items]).argsort()]
        new_items = top_items[row][top_items[row] >= 0]
        filled_replies.append(
            fill_slots(replies[row].tolist(), vocabulary, new_items.tolist(), mentioned_items.tolist(), format_item)
        )
    return filled_replies


@torch.no_grad()
def generate_introduction(ranker: HyCoRecRanker, contexts: Contexts, title: str) -> str | None:
    """Return a generated sentence that recommends `title` in the first context, or None if no sample qualifies.

    A sentence qualifies if it is short, has one slot for a new item and states no fact, because the reply model has no
    factual knowledge and its longer sentences are often incoherent. The most frequently sampled one is returned.
    """
    assert ranker.reply_generator
    reply_generator, vocabulary = ranker.reply_generator, ranker.graph.vocabulary
    prompts, config = build_prompts(reply_generator.recommender, contexts), reply_generator.config
    generator = torch.Generator().manual_seed(ranker.plan.seed)
    candidates = sample_replies(
        reply_generator.network, prompts, config.reply_candidates, config.reply_temperature, generator
    )[0].tolist()
    text_by_word = [*vocabulary, "<again>"]  # the last entry is the repeat slot
    terminators = {END_TOKEN, *reply_generator.terminators}

    def is_introduction(words: tuple[int, ...]) -> bool:
        tokens = [text_by_word[word] for word in words if word != SLOT_INDEX and word not in terminators]
        return (
            all(map(_INTRODUCTION_WORD_PATTERN.fullmatch, tokens))
            and not _EXCLUDED_PREFIX_PATTERN.match(" ".join(map(text_by_word.__getitem__, words)))
            and words.count(SLOT_INDEX) == 1
            and 2 < len(words) <= _MAX_INTRODUCTION_WORDS
        )

    sentence_counts = Counter(
        words for reply in candidates for words in _split_sentences(reply, terminators) if is_introduction(words)
    )
    if not sentence_counts:
        return None
    sentence = max(sentence_counts, key=lambda words: (sentence_counts[words], -len(words)))
    text = fill_slots(sentence, vocabulary, [0], [], lambda _: title).text
    return text if sentence[-1] in terminators else text + ("?" if _QUESTION_PATTERN.match(text) else ".")


def _split_sentences(reply: list[int], terminators: set[int]) -> Iterator[tuple[int, ...]]:
    """Yield each terminated sentence, including its terminator unless that is `END_TOKEN`."""
    start = 0
    for end, word in enumerate(reply):
        if word in terminators:
            yield (*reply[start : end + (word != END_TOKEN)],)
            start = end + 1


def fill_slots(
    words: Sequence[int],
    vocabulary: Sequence[str],
    new_items: list[int],
    mentioned_items: list[int],
    format_item: Callable[[int], str],
) -> FilledReply:
    """Convert `words` to text, with a distinct item in each slot. Both item lists are sorted best first.

    A repeat slot takes from `mentioned_items` and any other slot from `new_items`. If that list is exhausted, the slot
    takes from the other list, and if both are, it is dropped.
    """
    repeat_slot, output_words, items = get_repeat_slot(len(vocabulary)), [], []
    for word in words:
        if word not in (SLOT_INDEX, repeat_slot):
            output_words.append(word)
        elif unused_items := [
            item
            for item in (mentioned_items + new_items if word == repeat_slot else new_items + mentioned_items)
            if item not in items
        ]:
            output_words.append(SLOT_INDEX)
            items.append(unused_items[0])
    text = _EXTRA_SPACE_PATTERN.sub("", " ".join(vocabulary[word] for word in output_words))
    text = _CAPITALIZATION_PATTERN.sub(lambda match: match[0].upper(), text)
    item_names = map(format_item, items)
    return FilledReply(re.sub(ITEM_SLOT, lambda _: next(item_names), text), output_words, items)
