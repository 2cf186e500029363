"""Reconstruct the dialogue state from the text of a conversation, so that the server stores no session."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from graphstore.errors import InputError
from graphstore.mentions.stance import Stance
from graphstore.mentions.titles import TitleMatcher
from graphstore.snapshot.types import USER
from graphstore.text.names import split_normalized_words, strip_article
from graphstore.text.title_parser import parse_title
from models.chat.constraints import apply_request, is_lasting
from models.chat.disambiguation import apply_version_hint, find_similar_item
from models.chat.model_input import mask_message
from models.chat.references import ReferenceResolver
from models.chat.reply import FIXED_REPLIES, ITEMS_PER_REPLY, extract_offered_titles
from models.chat.state import DialogueState, StateUpdate, TitleGuess, Turn
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.parsing.message_parser import MessageParser
from models.parsing.types import DialogueAct, ParsedMessage
from models.text.batch_cache import BatchCache

MAX_CONVERSATION_LENGTH = 100_000  # characters
MAX_TOPICS = 500  # mentions per conversation
_MESSAGE_CACHE_SIZE = 2048  # each request repeats its conversation's earlier messages


class ConversationParser:
    """A parser of the conversations about one catalogue. `uses_message_text` states whether the model reads them."""

    def __init__(self, facts: CatalogueFacts, catalogue: Catalogue, *, uses_message_text: bool) -> None:
        graph = facts.graph
        self.facts, self.catalogue, self.uses_message_text = facts, catalogue, uses_message_text
        rows_by_id = {item_id: row for row, item_id in enumerate(graph.item_ids)}
        title_matcher = TitleMatcher(graph.titles, facts.popularity.tolist(), rows_by_id)
        self.message_parser = MessageParser(title_matcher, facts.build_topic_matcher())
        self._message_cache = BatchCache(self.message_parser.parse_messages, _MESSAGE_CACHE_SIZE)
        self.items_by_title: dict[str, list[int]] = defaultdict(list)  # most popular first
        for item in (-facts.popularity).argsort(kind="stable").tolist():
            self.items_by_title[graph.titles[item]].append(item)

    @cached_property
    def _sorted_title_words(self) -> list[tuple[list[str], int]]:
        return sorted((_split_title_words(title), item) for item, title in enumerate(self.facts.graph.titles))

    def find_series_items(self, name: str) -> list[int]:
        """Return the items whose titles start with the words of `name`, ignoring a leading article."""
        words = _split_title_words(name)
        # The highest code point sorts after every word that can follow the prefix.
        start, end = (bisect_left(self._sorted_title_words, (bound,)) for bound in (words, [*words, chr(0x10FFFF)]))
        return [item for _, item in self._sorted_title_words[start:end]]

    def parse_conversation(self, turns: Sequence[Turn]) -> DialogueState:
        """Return the state after `turns`. Raise `InputError` above `MAX_CONVERSATION_LENGTH` or `MAX_TOPICS`."""
        return self.parse_conversations([turns])[0]

    def parse_conversations(self, conversations: Sequence[Sequence[Turn]]) -> list[DialogueState]:
        """Return `parse_conversation(turns)` for each of `conversations`, parsing their messages in one batch."""
        if any(sum(len(turn.text) + 1 for turn in turns) > MAX_CONVERSATION_LENGTH for turns in conversations):
            raise InputError(f"The conversation is longer than {MAX_CONVERSATION_LENGTH:,} characters.")
        parsed_by_text = self._message_cache.compute_results(
            turn.text for turns in conversations for turn in turns if turn.role == USER or not self.is_own_reply(turn)
        )
        states = []
        for turns in conversations:
            tracker = _DialogueStateTracker(self, parsed_by_text)
            for turn in turns:
                (tracker.process_user_message if turn.role == USER else tracker.process_assistant_message)(turn)
            states.append(tracker.finalize_state())
        return states

    def is_own_reply(self, turn: Turn) -> bool:
        """Return whether the advisor wrote the assistant's message `turn`."""
        return turn.text.endswith(FIXED_REPLIES) or bool(extract_offered_titles(turn.text, self.items_by_title))


def _split_title_words(title: str) -> list[str]:
    return strip_article(split_normalized_words(parse_title(title).name))


class _DialogueStateTracker:
    """The working state while the messages of one conversation are processed in order."""

    def __init__(self, parser: ConversationParser, parsed_by_text: Mapping[str, ParsedMessage]) -> None:
        self._parser, self._titles, self._topic_count = parser, parser.facts.graph.titles, 0
        self._parsed_by_text = parsed_by_text
        self._reset_state(reply_count=0)

    def _reset_state(self, reply_count: int) -> None:
        self._state, self._references = DialogueState(reply_count=reply_count), ReferenceResolver(reply_count > 0)
        self._stances_by_item: dict[int, Stance] = {}  # the most recently updated item last
        self._title_guesses: list[TitleGuess] = []  # of the last message with titles, which the user may correct
        self._model_messages: list[tuple[Turn, ParsedMessage]] = []  # the model's input, before masking

    def _parse_message(self, text: str) -> ParsedMessage:
        return self._parsed_by_text[text].prefer_items({*self._references.offered_items, *self._stances_by_item})

    def process_assistant_message(self, turn: Turn) -> None:
        """Record the items that `turn` recommends. Only another assistant's message is part of the model's input."""
        state, items_by_title = self._state, self._parser.items_by_title
        if self._parser.is_own_reply(turn):
            items = [items_by_title[title][0] for title in extract_offered_titles(turn.text, items_by_title)]
            state.reply_count, self._references.is_live = state.reply_count + 1, True
        else:
            parsed = self._parse_message(turn.text)
            titles = [(title, Stance.NEUTRAL) for title, _ in parsed.titles if title.items]
            self._model_messages.append((turn, parsed._replace(titles=titles, topics=[])))
            if items := [title.items[0] for title, _ in titles]:  # this message answers the request
                state.skipped_items.update(items)
                state.description, state.anchor_items, self._title_guesses = "", [], []
                if self._parser.uses_message_text:
                    state.include_constraints = [old for old in state.include_constraints if is_lasting(old)]
        self._references.record_offer(items, state.last_update.focus_item)

    def process_user_message(self, turn: Turn) -> None:
        """Apply `turn` to the state, and replace the state's `last_update`."""
        text, parsed = turn.text, self._parse_message(turn.text)
        self._topic_count += len(parsed.topics)
        if self._topic_count > MAX_TOPICS:
            raise InputError(f"The conversation names over {MAX_TOPICS} genres, people and periods. Start a new one.")
        self._references.record_shown_items([*map(self._parser.catalogue.find_item_row, turn.shown)])
        if parsed.act == DialogueAct.RESTART:
            self._reset_state(self._state.reply_count)
        if parsed.version_hint and self._title_guesses and not (parsed.titles or parsed.topics):
            text, parsed = apply_version_hint(parsed, self._title_guesses, self._stances_by_item, self._titles)
        state, references = self._state, self._references
        state.last_update = update = StateUpdate(parsed.act)
        self._record_title_guesses(text, parsed)
        parsed = references.resolve_references(parsed, update, self._parser.facts, self._stances_by_item)
        if update.focus_item is not None and references.is_live:  # a follow-up question states no preference
            return

        old_request = _summarize_request(state)
        self._apply_title_stances(text, parsed)
        if update.focus_item is None:
            apply_request(state, self._parser.facts, parsed, references.listed_items)
        # `More` skips the list, and a repeated request its top. After `not that one` or a new constraint, it remains.
        request, has_exclusion = _summarize_request(state), update.added_exclusions or update.removed_exclusions
        is_request = (update.has_new_preference or update.act == DialogueAct.REQUEST) and references.offered_items
        is_repeated = is_request and request == old_request and not (has_exclusion or update.unmatched_topics)
        if (is_repeated or update.act == DialogueAct.MORE) and not parsed.titles:
            items = references.listed_items[: None if update.act == DialogueAct.MORE else ITEMS_PER_REPLY]
            titles = (self._titles[item] for item in items if item is not None)
            state.skipped_items.update(item for title in titles for item in self._parser.items_by_title[title])
        # The model must not read the words of a withdrawn request.
        if old_request - request and (references.is_live or parsed.is_replacement):
            self._model_messages = [(old._replace(text=""), mentions) for old, mentions in self._model_messages]
        if update.has_new_preference or not references.is_live:
            self._model_messages.append((Turn(text), parsed))

    def _record_title_guesses(self, text: str, parsed: ParsedMessage) -> None:
        """Record the unknown and guessed titles for the reply, and undo an earlier guess that `parsed` corrects."""
        update, guesses = self._state.last_update, []
        for title, stance in parsed.titles:
            source_text = text[title.start : title.end]
            if not title.items:
                update.unknown_titles.append((source_text, find_similar_item(title, self._titles)))
                continue
            alternative_items = self._parser.message_parser.title_matcher.get_alternative_items(title)
            guesses.append(guess := TitleGuess(source_text, title.items[0], alternative_items))
            is_ambiguous = alternative_items and not stance.is_rejection and title not in parsed.series_titles
            if is_ambiguous or not title.is_exact:
                update.title_guesses.append(guess._replace(alternative_items=[]) if parsed.is_correction else guess)
        for old_guess in self._title_guesses if parsed.is_correction else ():
            if any(guess.item in old_guess.alternative_items for guess in guesses):
                self._stances_by_item.pop(old_guess.item, None)
        self._title_guesses = guesses or self._title_guesses

    def _apply_title_stances(self, text: str, parsed: ParsedMessage) -> None:
        """Apply each title's stance to its best item and skip its duplicates, or if rejected its remakes and series."""
        state, update, matcher = self._state, self._state.last_update, self._parser.message_parser.title_matcher
        for title, stance in (pair for pair in parsed.titles if pair[0].items):
            item, update.has_new_preference = title.items[0], True
            # `No more Harry Potter` skips a liked item, but the item still counts as liked.
            old_stance = self._stances_by_item.pop(item, stance)
            self._stances_by_item[item] = stance if stance in (Stance.LIKED, Stance.DISLIKED) else old_stance
            if stance.is_rejection:
                (update.disliked_items if stance == Stance.DISLIKED else update.skipped_items).append(item)
                state.skipped_items.update([*title.same_title_items, *self._parser.items_by_title[self._titles[item]]])
            else:
                state.skipped_items |= {*title.items[1:]} - {*matcher.get_alternative_items(title)}
        for title in parsed.series_titles:
            state.skipped_items.update(self._parser.find_series_items(text[title.start : title.end]))

    def finalize_state(self) -> DialogueState:
        """Fill in the state's item lists and model input, and return it. Call this once, after the last message."""
        state, stances = self._state, self._stances_by_item
        state.liked_items = [item for item, stance in stances.items() if not stance.is_rejection]
        state.disliked_items = [item for item, stance in stances.items() if stance == Stance.DISLIKED]
        has_other_assistant = (
            any(turn.role != USER for turn, _ in self._model_messages) and not self._references.is_live
        )
        state.defers_to_model = has_other_assistant and self._parser.uses_message_text and not self._references.is_live
        if not state.defers_to_model:
            state.include_constraints = [old._replace(is_hard_constraint=True) for old in state.include_constraints]
        # An example is an anchor only while it is liked, and only if the request differs from it.
        state.anchor_items = [item for item in state.anchor_items if item in state.liked_items]
        if not state.description and all(old.item_mask[state.anchor_items].any() for old in state.include_constraints):
            state.anchor_items = []
        state.messages = [mask_message(*pair, stances, state.exclude_constraints) for pair in self._model_messages]
        return state


def _summarize_request(state: DialogueState) -> set[object]:
    return {*filter(None, state.description.split(", ")), *(old.topics for old in state.include_constraints)}
