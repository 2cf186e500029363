"""Remove from a message the mentions that are not preferences, because a model treats every mention as positive."""

from collections.abc import Mapping

from graphstore.mentions.stance import Stance
from graphstore.snapshot.types import USER
from models.chat.constraints import are_covered
from models.chat.state import Constraint, Turn
from models.dialogues.live_corpus import Message
from models.parsing.types import ParsedMessage


def mask_message(
    turn: Turn, parsed: ParsedMessage, stances_by_item: Mapping[int, Stance], exclusions: list[Constraint]
) -> Message:
    """Replace with spaces each unknown, rejected or corrected title, and each rejected or merely allowed topic."""
    item_spans, masked_spans = [], []
    default_stance = Stance.SKIPPED if turn.role == USER else Stance.NEUTRAL  # a corrected item has no stance
    for title, stance in parsed.titles:
        final_stance = stances_by_item.get(title.items[0], default_stance) if title.items else Stance.SKIPPED
        if not (stance.is_rejection or final_stance.is_rejection):
            item_spans.append((title.items[0], title.start, title.end))
        else:
            masked_spans.append(title[:2])
    for mention, stance in parsed.topics:
        is_excluded = any(are_covered(exclusion.topics, [mention.topic]) for exclusion in exclusions)
        masked_spans += [mention[:2]] if stance.is_rejection or stance == Stance.ALLOWED or is_excluded else []
    characters = list(turn.text)
    for start, end in masked_spans if characters else ():
        characters[start:end] = " " * (end - start)
    return Message("".join(characters), turn.role, item_spans)
