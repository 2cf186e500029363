"""The replies about shown items and about requests that no item matches."""

import re

import pytest
from typer.testing import CliRunner

from graphstore.snapshot.types import ASSISTANT
from models.advisor import Advisor, Turn
from models.chat.reply import compose_reply
from models.chat.state import DialogueState, StateUpdate
from models.parsing.types import DialogueAct
from tailgraph.cli import app


@pytest.fixture(scope="module")
def advisor(trained_run):
    return Advisor(trained_run)


def test_references_follow_list_after_tail_change_and_removal(advisor):
    conversation = ["I loved Alien", Turn(advisor.chat("I loved Alien", tail=0).reply, ASSISTANT)]
    options = {"tail": 2, "exclude": advisor.recommend("I loved Alien", tail=2)[0].item_id}
    items = advisor.recommend("I loved Alien", **options)
    shown = [item.item_id for item in items]
    why, rejection, more, none = (
        advisor.chat([*conversation, Turn(text, shown=shown)], **options)
        for text in ("Why the fourth one?", "not the first one", "more", "none of those")
    )
    assert why.reply.startswith(f"What speaks for “{items[3].title}”") and why.items == items
    assert f"I'll skip {items[0].title}." in rejection.reply and shown[0] not in {x.item_id for x in rejection.items}
    assert len(more.items) == 10 and {item.item_id for item in more.items}.isdisjoint(shown)
    assert f"{items[2].title} and 7 more." in none.reply


def test_chat_command_resolves_ordinals_in_printed_table(trained_run):
    messages = "I loved Alien\ntell me about number 5\nwhy the last one?\n"
    output = CliRunner(env={"COLUMNS": "300"}).invoke(app, ["chat", str(trained_run), "-k6"], messages).stdout
    titles_by_rank = dict(re.findall(r"^ *(\d) +\S+ +(.+?\(\d{4}\))", output, re.MULTILINE))
    description, reasons = output.splitlines()[-2:]
    assert description.startswith(f"“{titles_by_rank['5']}”") and f"“{titles_by_rank['6']}”" in reasons


@pytest.mark.parametrize(
    ("messages", "expected_start"),
    [
        (["a western please"], 'The catalogue has nothing marked "western"'),
        (["a comedy", "a western please"], 'The catalogue has nothing marked "western"'),
        (["I love Star Wars"], 'I can\'t find "Star Wars"'),
    ],
)
def test_unmatched_request_is_reported_and_no_item_is_presented_as_match(advisor, messages, expected_start):
    answer = advisor.chat(messages)
    assert answer.reply.startswith(expected_start)
    assert "as you asked" not in " ".join([answer.reply, *(reason for item in answer.items for reason in item.reasons)])


def test_unmatched_description_is_reported_except_in_reply_to_thanks(advisor):
    items, options = advisor.recommend("I loved Alien"), {"satisfies_constraints": True, "has_user_profile": True}

    def compose_for(act, description):
        state = DialogueState(description=description, last_update=StateUpdate(act, has_unmatched_description=True))
        return compose_reply(state, [], items, generate_introduction=lambda: "A perfect match!", **options)

    expected_start = f'I can\'t find anything that fits "a yodelling llama". Apart from that, try “{items[0].title}”'
    assert compose_for(DialogueAct.REQUEST, "a yodelling llama").startswith(expected_start)
    assert len(compose_for(DialogueAct.REQUEST, "llama " * 600)) < 600
    assert "llama" not in compose_for(DialogueAct.THANKS, "a yodelling llama")
