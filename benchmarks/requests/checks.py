"""Play a case's conversation as the page does, and check its last answer, through the public `Advisor` API."""

import re

from benchmarks.requests.cases import count_matches
from graphstore.snapshot.types import ASSISTANT
from models.advisor import Turn

CARD_COUNT = 10
MAX_ABSENT_GENRE_COUNT = 2
_NEGATION = re.compile(r"\b(no|not|none|nothing)\b|n't")


class Conversation:
    """The state that the page keeps: the messages, the cards on the screen, the removed cards and the tail penalty."""

    def __init__(self, advisor, tail):
        self._advisor, self._tail = advisor, tail
        self._turns, self._removed_ids = [], []
        self.cards = []

    def request_answer(self, message):
        """Return the answer to `message`, without changing the conversation."""
        turns = [*self._turns, self._make_turn(message)]
        return self._advisor.chat(turns, k=CARD_COUNT, tail=self._tail, exclude=self._removed_ids)

    def apply_step(self, step):
        """Send the message `step`, or apply the `PageAction` and refresh the cards."""
        if isinstance(step, str):
            answer = self.request_answer(step)
            self._turns += [self._make_turn(step), Turn(answer.reply, ASSISTANT)]
            self.cards = answer.items
            return
        if step.remove is not None:
            self._removed_ids.append(self.cards[step.remove - 1].item_id)
        if step.tail is not None:
            self._tail = step.tail
        self.cards = self._advisor.recommend(self._turns[:-1], k=CARD_COUNT, tail=self._tail, exclude=self._removed_ids)

    def _make_turn(self, message):
        return Turn(message, shown=[card.item_id for card in self.cards])


def run_case(advisor, case, tail=None):
    """Return the last answer of `case`, and a description of each condition that it fails."""
    conversation = Conversation(advisor, tail)
    *earlier_steps, message = case.steps
    for step in earlier_steps:
        conversation.apply_step(step)
    answer = conversation.request_answer(message)
    card_titles = [None, *(card.title for card in conversation.cards)]  # indexed from 1
    return answer, [
        *_check_list(advisor, case, answer.items[: case.top]),
        *_check_paraphrases(conversation, case, answer, card_titles),
        *_check_reply(case, answer, card_titles),
    ]


def _check_list(advisor, case, items):
    def count_genre_items(genres):
        return len(advisor.recommend(k=case.top, include=[item.item_id for item in items], filter={"genre": genres}))

    titles = [item.title for item in items]
    if case.titles and (count := count_matches(titles, case.titles)) < case.min_count:
        yield f"{count} expected titles in the top {case.top}, fewer than {case.min_count}"
    if case.genres and (count := count_genre_items(case.genres)) < case.min_count:
        yield f"{count} items of {case.genres}, fewer than {case.min_count}"
    if count_matches(titles, case.absent_titles):
        yield f"the list has one of {case.absent_titles}"
    if case.absent_genre and (count := count_genre_items([case.absent_genre])) > MAX_ABSENT_GENRE_COUNT:
        yield f"{count} items of {case.absent_genre}, more than {MAX_ABSENT_GENRE_COUNT}"


def _check_paraphrases(conversation, case, answer, card_titles):
    def count_shared_items(template):
        other_items = conversation.request_answer(template.format(*card_titles)).items
        return len({item.item_id for item in answer.items} & {item.item_id for item in other_items})

    if case.nearer:
        nearer_count, farther_count = count_shared_items(case.nearer), count_shared_items(case.farther)
        if nearer_count <= farther_count:
            yield f"shares {nearer_count} items with {case.nearer!r} and {farther_count} with {case.farther!r}"


def _check_reply(case, answer, card_titles):
    reply = answer.reply
    if case.unknown_title:
        if case.unknown_title.lower() not in reply.lower():
            yield f"the reply does not name {case.unknown_title!r}"
        if any("as you asked" in reason for item in answer.items for reason in item.reasons):
            yield "a reason takes a part of the title for a request"
    if case.missing_genre:
        sentences = re.split(r"[.!?]\s", reply.lower())
        if not any(case.missing_genre in sentence and _NEGATION.search(sentence) for sentence in sentences):
            yield f"the reply does not say that {case.missing_genre!r} is missing"
    if case.described_card and re.findall(r"“(.+?)”", reply) != [title := card_titles[case.described_card]]:
        yield f"the reply does not describe {title!r}"
    if case.rejected_card:
        title = card_titles[case.rejected_card]
        if title not in reply or title in [item.title for item in answer.items]:
            yield f"{title!r} is not rejected"
