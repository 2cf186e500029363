"""`tailgraph chat`: an interactive conversation with a trained run."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Iterator

from graphstore.errors import InputError
from tailgraph.cli.lists import (
    AllowRepeatsOption,
    CountOption,
    ExcludeOption,
    FilterOption,
    HideCountsOption,
    HistoryOption,
    IncludeOption,
    NoReasonsOption,
    UserOption,
    build_list_options,
    log_unknown_ids,
    open_model,
    print_recommendations,
    serialize_recommendations,
)
from tailgraph.cli.options import JsonOption, RunArgument, TailOption
from tailgraph.cli.output import print_json, print_text
lazy from graphstore.snapshot.types import ASSISTANT
lazy from models.advisor import Turn

log = logging.getLogger(__name__)


def chat(
    run: RunArgument,
    user: UserOption = None,
    items: HistoryOption = None,
    exclude: ExcludeOption = None,
    include: IncludeOption = None,
    filters: FilterOption = None,
    k: CountOption = 3,
    tail: TailOption = None,
    no_reasons: NoReasonsOption = False,
    hide_counts: HideCountsOption = False,
    allow_repeats: AllowRepeatsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Chat with a run, one message per line. End with `quit` or Ctrl-D."""
    arguments = user, k, tail, items or (), exclude or ()
    options = build_list_options(include, filters, no_reasons, hide_counts, allow_repeats)
    advisor = open_model(run).advisor
    unknown_ids = advisor.recommend((), *arguments, **options).unknown_ids  # validates before the user types a message
    if not as_json:
        log_unknown_ids(unknown_ids)
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        log.info("Say what you like, or `quit`. For example:\n  %s", "\n  ".join(advisor.about().examples))
    conversation: list[Turn] = []
    shown_ids: list[str] = []  # of the last table
    serialized_turns = []
    for message in _read_messages(show_prompt=is_interactive and not as_json):
        turn = Turn(message, shown=shown_ids)
        try:
            answer = advisor.chat([*conversation, turn], *arguments, **options)
        except InputError as error:
            if not is_interactive:
                raise
            log.error("Error: %s", error)
            continue
        reply = answer.reply
        conversation += [turn, Turn(reply, ASSISTANT)]
        serialized_turns.append({"said": message, "reply": reply, "items": serialize_recommendations(answer.items)})
        # The table is printed only if the reply presents the top items.
        has_table = answer.items and all(item.title in reply for item in answer.items[:2])
        shown_ids = [item.item_id for item in answer.items] if has_table else shown_ids
        if not as_json:
            print_text(textwrap.fill(reply, shutil.get_terminal_size().columns) if is_interactive else reply)
            if has_table:
                print_recommendations(answer.items, is_numbered=True)
    if as_json:
        print_json({"turns": serialized_turns, "unknown_ids": unknown_ids})


def _read_messages(*, show_prompt: bool) -> Iterator[str]:
    """Yield the non-empty lines of standard input until `quit`, `exit`, end of file or Ctrl-C."""
    while True:
        try:
            message = input("\n> " if show_prompt else "").strip()
        except EOFError, KeyboardInterrupt:
            return
        except UnicodeDecodeError as error:
            raise InputError(f"A message is not valid {error.encoding}. Send it in that encoding.") from None
        if message.lower() in ("quit", "exit"):
            return
        if message:
            yield message
