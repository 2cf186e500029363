"""Compose the advisor's reply from the recommended items, their reasons and the last state update.

Recommended titles are enclosed in curly quotes. The state tracker uses them, and `FIXED_REPLIES`, to recognize the
advisor's own messages when a client sends the conversation back.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from models.chat.state import Constraint, DialogueState
from models.explanation.templates import REQUESTED_SUFFIX, format_name_list
from models.explanation.types import Recommendation
from models.parsing.types import DialogueAct, Topic, TopicKind

ITEMS_PER_REPLY = 3
_GREETING_REPLY = "Hello! Tell me a title that you liked, or what you are in the mood for."
_THANKS_REPLY = "Enjoy! Ask me for more any time."
_NOT_UNDERSTOOD_REPLY = (
    "I can't go by that. I know titles, genres, people, periods and subjects: name one, rule one out, or say more."
)
_RESTART_REPLY = "Starting afresh. What are you in the mood for?"
_NO_ITEMS_REPLY = "Nothing is left that fits. Allow something again, or say 'start over'."
_UNRESOLVED_REFERENCE_REPLY = "Which one do you mean? Tell me its title."
FIXED_REPLIES = (
    _GREETING_REPLY,
    _THANKS_REPLY,
    _NOT_UNDERSTOOD_REPLY,
    _RESTART_REPLY,
    _NO_ITEMS_REPLY,
    _UNRESOLVED_REFERENCE_REPLY,
)
_OPENING_TEMPLATES = "Try {}", "I'd suggest {}", "You might like {}", "My pick is {}"  # used in rotation
_ALTERNATIVE_TEMPLATE = "Apart from that, try {}"  # follows the statement that nothing matches a request
_MAX_QUOTED_LENGTH = 100  # characters of a description
_MAX_NOTES_PER_KIND = 3  # limits the warnings, and the names in an acknowledgement
# Text in curly quotes, with one level of nesting for a title that contains quotes: `“The “Burbs” (1989)”`.
_QUOTED_TITLE = re.compile(r"“(?:[^“”]|“[^“”]*”)+”")


def quote_title(title: str) -> str:
    """Enclose `title` in the quotes that `extract_offered_titles` recognizes."""
    return f"“{title}”"


def extract_offered_titles(reply: str, titles: Collection[str]) -> list[str]:
    """Return the `titles` that `reply` encloses in curly quotes, in text order."""
    return [title for quotation in _QUOTED_TITLE.findall(reply) if (title := quotation[1:-1]) in titles]


def generate_title_warnings(state: DialogueState, titles: Sequence[str]) -> Iterator[str]:
    """Yield sentences about the unknown titles, guessed titles and unmatched topics of the last message."""
    update = state.last_update
    for source_text, similar_item in update.unknown_titles[:_MAX_NOTES_PER_KIND]:
        note = "" if similar_item is None else f" It has {titles[similar_item]}, which I haven't taken in its place."
        yield f'I can\'t find "{source_text}" in the catalogue.{note}'
    for source_text, item, alternative_items in update.title_guesses[:_MAX_NOTES_PER_KIND]:
        distinct_titles = dict.fromkeys(titles[alternative] for alternative in alternative_items)
        alternative_titles = [title for title in distinct_titles if title != titles[item]]
        note = f"; tell me if you meant {format_name_list(alternative_titles[:2], 'or')}" if alternative_titles else ""
        yield f'I took "{source_text}" as {titles[item]}{note}.'
    if update.unmatched_topics:
        names = [f'"{topic.name}"' for topic in update.unmatched_topics[:_MAX_NOTES_PER_KIND]]
        yield f"The catalogue has nothing marked {format_name_list(names, 'or')}, so I can't go by that."


def compose_reply(
    state: DialogueState,
    titles: Sequence[str],
    items: Sequence[Recommendation],
    *,
    satisfies_constraints: bool,
    has_user_profile: bool,
    generate_introduction: Callable[[], str | None],
) -> str:
    """Return a reply that acknowledges `state.last_update` and recommends the first `ITEMS_PER_REPLY` of `items`.

    `titles` has the title of each item row. `generate_introduction` returns a sentence that recommends the first item,
    or `None` to use a template; it is called only if `satisfies_constraints` is true.
    """
    update, sentences = state.last_update, list(generate_title_warnings(state, titles))
    if not (update.has_new_preference or sentences) and (fixed_reply := _select_fixed_reply(state, has_user_profile)):
        return fixed_reply
    if update.has_unmatched_description and not update.unmatched_topics:
        ellipsis = "…" if len(state.description) > _MAX_QUOTED_LENGTH else ""
        is_narrowed = state.skipped_items or state.include_constraints or state.exclude_constraints
        subject = "Nothing that is left fits" if is_narrowed else "I can't find anything that fits"
        sentences.append(f'{subject} "{state.description[:_MAX_QUOTED_LENGTH]}{ellipsis}".')
    if not items:
        return " ".join([*sentences, _NO_ITEMS_REPLY])
    if update.removed_exclusions:
        names = format_name_list([*map(_describe_exclusion, update.removed_exclusions)])
        sentences.append(f"I'll stop leaving out {names}.")
    if update.added_exclusions:
        names = format_name_list([*map(_describe_exclusion, update.added_exclusions[: 2 * _MAX_NOTES_PER_KIND])])
        sentences.append(f"I'll leave out {names}.")
    if update.disliked_items:
        sentences.append(f"I'll steer away from {_format_titles(update.disliked_items, titles)}.")
    if update.skipped_items:
        sentences.append(f"I'll skip {_format_titles(update.skipped_items, titles)}.")
    if update.dropped_constraints:
        names = format_name_list(
            [f'"{topic.name}"' for constraint in update.dropped_constraints for topic in constraint.topics]
        )
        sentences.append(f"Nothing fits that together with {names}, so I'll go by what you said last.")
    if not (satisfies_constraints or update.has_unmatched_description):
        sentences.append("Nothing that is left fits all that you asked for, so this is the nearest.")

    top_item, *other_items = items[:ITEMS_PER_REPLY]
    explanation = _join_phrases(top_item.reasons)
    has_preference = has_user_profile or state.liked_items or state.include_constraints or state.description
    if not has_preference and top_item.paths[0].aspect == "popularity":
        names = format_name_list([quote_title(item.title) for item in items[:ITEMS_PER_REPLY]], "or")
        return " ".join(
            [*sentences, f"Until I know what you like, try something popular: {names}. What have you enjoyed?"]
        )
    if update.unmatched_topics or update.has_unmatched_description:
        sentences.append(f"{_ALTERNATIVE_TEMPLATE.format(quote_title(top_item.title))}: {explanation}")
    elif satisfies_constraints and (introduction := generate_introduction()):
        sentences.append(f"{introduction} {explanation[0].upper()}{explanation[1:]}")
    else:
        template = _OPENING_TEMPLATES[state.reply_count % len(_OPENING_TEMPLATES)]
        sentences.append(f"{template.format(quote_title(top_item.title))}: {explanation}")
    if other_items:
        sentences.append(f"After that, {format_name_list([quote_title(item.title) for item in other_items], 'or')}.")
    return " ".join(sentences)


def compose_item_description(title: str, facts: list[str], reasons: Sequence[str], act: DialogueAct) -> str:
    """Return the answer to a question about one item: its `facts` and `reasons`, or only the reasons for `WHY`."""
    explanation = _join_phrases(reasons)
    if reasons and act == DialogueAct.WHY:
        return f"What speaks for {quote_title(title)}: {explanation}"
    return f"{quote_title(title)}: {_join_phrases(facts)}" + (f" What speaks for it: {explanation}" if reasons else "")


def _format_titles(items: Sequence[int], titles: Sequence[str]) -> str:
    """Join the titles of the first `items` and the number of the others, as in `A, B, C and 7 more`."""
    names = [titles[item] for item in dict.fromkeys(items)]
    if len(names) > _MAX_NOTES_PER_KIND + 1:
        names[_MAX_NOTES_PER_KIND:] = [f"{len(names) - _MAX_NOTES_PER_KIND} more"]
    return format_name_list(names)


def _join_phrases(phrases: Sequence[str]) -> str:
    """Join `phrases` into a sentence. Those that end in `REQUESTED_SUFFIX` come first, and share one suffix."""
    requested = [phrase.removesuffix(REQUESTED_SUFFIX) for phrase in phrases if phrase.endswith(REQUESTED_SUFFIX)]
    other_phrases = [phrase for phrase in phrases if not phrase.endswith(REQUESTED_SUFFIX)]
    clauses = [", ".join(requested) + REQUESTED_SUFFIX, *other_phrases] if requested else other_phrases
    return "; ".join(clauses).removesuffix(".") + "."


def _select_fixed_reply(state: DialogueState, has_user_profile: bool) -> str | None:
    """Return the reply to a message that states no preference, or `None` to recommend items anyway."""
    act = state.last_update.act
    if state.last_update.has_unresolved_reference:
        return _UNRESOLVED_REFERENCE_REPLY
    if act == DialogueAct.GREET:
        return None if has_user_profile and not state.reply_count else _GREETING_REPLY
    if act in (DialogueAct.OTHER, DialogueAct.ASK, DialogueAct.WHY):
        return _NOT_UNDERSTOOD_REPLY if state.reply_count else None
    return {DialogueAct.THANKS: _THANKS_REPLY, DialogueAct.RESTART: _RESTART_REPLY}.get(act)


def _describe_exclusion(exclusion: Constraint) -> str:
    """Return a noun phrase for `exclusion`: `romantic comedy`, `anything scary` or `anything with Tom Cruise`."""

    def describe_topic(topic: Topic) -> str:
        return {TopicKind.NAME: f"with {topic.name}"}.get(topic.kind, topic.name)

    phrase = " ".join(map(describe_topic, exclusion.topics)).replace("romance ", "romantic ")
    # Most moods are adjectives, such as `hilarious`. These four and plurals, such as `cartoons`, are nouns.
    is_noun = phrase in ("gore", "violence", "anime", "rap") or (phrase.endswith("s") and not phrase.endswith("ous"))
    kind = exclusion.topics[0].kind
    return (
        phrase
        if kind in (TopicKind.GENRE, TopicKind.WORD, TopicKind.SEQUEL) or (kind == TopicKind.MOOD and is_noun)
        else f"anything {phrase}"
    )
