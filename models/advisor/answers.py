"""The assistant's next message about a ranked list."""

from dataclasses import replace

from models.advisor.catalogue_view import ContentIndexes
from models.advisor.list_builder import ListRequest, RankedList
from models.advisor.scoring import generate_introduction
from models.chat.reply import compose_item_description, compose_reply, generate_title_warnings, quote_title
from models.explanation.types import Answer


def compose_answer(content: ContentIndexes, request: ListRequest, ranked: RankedList) -> Answer:
    """Return the reply to `request`. `ranked` must have reasons, which its items keep only if the request asks."""
    (scoring, settings, _, _), (ranking, item_rows), titles = request, ranked, content.graph.titles
    state = scoring.state
    if (focus_item := state.last_update.focus_item) is not None:
        reasons = ranking[item_rows.index(focus_item)].reasons if focus_item in item_rows else []
        phrases = content.explainer.describe_item(focus_item, settings.show_counts)
        description = compose_item_description(titles[focus_item], phrases, reasons, state.last_update.act)
        reply_text = " ".join([*generate_title_warnings(state, titles), description])
    else:
        reply_text = compose_reply(
            state,
            titles,
            ranking,
            satisfies_constraints=all(
                constraint.item_mask[item_rows[:1]].all()
                for constraint in state.include_constraints
                if constraint.is_hard_constraint
            ),
            has_user_profile=bool(scoring.history) or scoring.user_index >= 0,
            generate_introduction=lambda: generate_introduction(content, scoring, quote_title(ranking[0].title)),
        )
    recommendations = [item if settings.reasons else replace(item, reasons=[], paths=[]) for item in ranking]
    return Answer(reply_text, recommendations, ranking.unknown_ids)
