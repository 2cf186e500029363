"""Classify the speaker's stance on the mentions of a message, for ingest and serving alike.

`tools/language/train_stance.py` trains the tagger on model-written templates and ReDial (Li et al., 2018, CC BY 4.0).
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise

from graphstore.mentions.tagger import Span, TaggedMessage, Tokens, load_tagger, split_tokens
from graphstore.text.tokens import HAN_PATTERN, STOPWORDS

_MAX_CHINESE_WORD_LENGTH = 3  # characters


class Stance(Enum):
    """A user's attitude to something that a message mentions."""

    NEUTRAL = auto()  # `I haven't seen Alien`
    LIKED = auto()  # liked or requested: `I loved Alien`, `I want a comedy`
    SEEN = auto()  # `I saw Alien`
    DESCRIBED = auto()  # `it was funny` requests nothing
    ALLOWED = auto()  # `horror is fine`
    SKIPPED = auto()  # `but not Aliens`
    DISLIKED = auto()  # `I hate horror`

    @property
    def is_rejection(self) -> bool:
        """Whether the stance excludes its subject from recommendations."""
        return self in (Stance.SKIPPED, Stance.DISLIKED)


def _is_name(phrase: str) -> bool:
    """Return whether `phrase` is a number or has several words, other than stopwords alone as in `that one`."""
    if phrase.isalnum():
        return phrase.isdigit() or (len(phrase) > _MAX_CHINESE_WORD_LENGTH and bool(HAN_PATTERN.match(phrase)))
    return not STOPWORDS.issuperset(phrase.lower().split())


def split_message(text: str, spans: Iterable[Span]) -> Tokens:
    """Return the tagger's input, in which each name is a placeholder, so that `Don't Look Up` negates nothing.

    A single word stays, as it may be an opinion. A long list's inner elements become one name, to keep its ends close.
    """
    spans = sorted(spans)
    is_joined = [text[left[1] : right[0]].strip() in {",", "/", "、", "or"} for left, right in pairwise(spans)]
    for index in reversed(range(1, len(spans) - 3)):
        if all(is_joined[index - 1 : index + 3]):
            spans[index : index + 2] = [(spans[index][0], spans[index + 1][1])]
    return split_tokens(text, {(start, end): "<name>" for start, end in spans if _is_name(text[start:end])})


def tag_messages(messages: Iterable[tuple[str, Iterable[Span]]]) -> list[TaggedMessage]:
    """Run the tagger on one batch of texts, each with the disjoint spans of its mentions."""
    return load_tagger("stance").tag_messages([split_message(text, spans) for text, spans in messages])


def get_stance(message: TaggedMessage, span: Span) -> Stance:
    """Return the stance on the character `span`, which may be any word of `message` or one of its mentions."""
    return Stance[message.classify_span("stance", span)]


def classify_stances(text: str, spans: Sequence[Span]) -> dict[Span, Stance]:
    """Return the stance on each of the disjoint character `spans` of `text`."""
    return {span: get_stance(message, span) for message in tag_messages([(text, spans)]) for span in spans}
