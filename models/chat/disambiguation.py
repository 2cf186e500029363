"""Interpret the titles that do not identify one item, and a user's clarification of them."""

from collections.abc import Mapping, Sequence

from graphstore.mentions.stance import Stance
from graphstore.mentions.titles import TitleMention
from graphstore.text.title_parser import parse_title, split_title
from models.chat.state import TitleGuess
from models.parsing.types import ParsedMessage


def find_similar_item(title: TitleMention, titles: Sequence[str]) -> int | None:
    """Return the item whose name is more than a third of the unknown `title`, as `Alien` is of `Alien 5`."""
    items = title.same_title_items
    return items[0] if items and 3 * len(parse_title(titles[items[0]]).name) > title.end - title.start else None


def apply_version_hint(
    parsed: ParsedMessage, guesses: list[TitleGuess], stances_by_item: Mapping[int, Stance], titles: Sequence[str]
) -> tuple[str, ParsedMessage]:
    """Convert `no, the 1958 one` to the text and parse of a correction of the last ambiguous title of `guesses`."""
    guess, hint = max(reversed(guesses), key=lambda guess: bool(guess.alternative_items)), parsed.version_hint
    years_by_item = {item: split_title(titles[item])[1] for item in (guess.item, *guess.alternative_items)}
    if hint == "other":
        items = guess.alternative_items
    elif hint.isdigit():
        items = [item for item, year in years_by_item.items() if year == hint]
    else:
        dated_items = [item for item, year in years_by_item.items() if year] or [guess.item]
        items = sorted(dated_items, key=years_by_item.__getitem__, reverse=hint == "remake")
    text = guess.source_text if items else f"{guess.source_text} ({hint})"
    candidates = (*dict.fromkeys([items[0], *years_by_item]),) if items else ()
    title = TitleMention(0, len(text), candidates, is_exact=False, same_title_items=() if items else (guess.item,))
    stance = stances_by_item.get(guess.item, Stance.NEUTRAL)
    return text, parsed._replace(titles=[(title, stance)], references=[], description="", is_correction=True)
