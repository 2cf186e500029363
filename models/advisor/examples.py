"""Example user messages, generated from the catalogue's most popular items and their facts."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from graphstore.text.title_parser import split_title
from models.chat.state import DialogueState
from models.explanation.facts import CatalogueFacts
from models.explanation.templates import KEY_FACT_THRESHOLD

_MAX_CANDIDATES = 30  # limits both the items and the messages tried for each template


def generate_example_messages(
    facts: CatalogueFacts, parse_conversation: Callable[[Sequence[str]], DialogueState]
) -> Iterator[str]:
    """Yield up to one message per template: the first that `parse_conversation` parses fully and unambiguously."""
    graph = facts.graph
    popular_items = np.argsort(-facts.popularity, kind="stable")[:_MAX_CANDIDATES].tolist()
    titles = [title for item in popular_items if len(title := split_title(graph.titles[item])[0].strip()) > 3]
    item_facts = [(relation, node) for item in popular_items for relation, node in sorted(facts.get_item_facts(item))]
    item_facts = [(relation, node) for relation, node in item_facts if facts.has_display_name(node)]
    item_facts.sort(key=lambda fact: -facts.node_item_counts[fact[1]])
    genres = [
        *dict.fromkeys(
            facts.get_entity_name(node).lower() for relation, node in item_facts if facts.is_genre_relation[relation]
        )
    ]
    fact_phrases = [
        facts.format_fact(relation, facts.get_entity_name(node))
        for relation, node in item_facts
        if facts.informativeness[relation] > KEY_FACT_THRESHOLD and facts.node_item_counts[node] > 2
    ]
    templates = (  # the expected number of liked items plus constraints, and the candidate messages
        (1, [f"I loved {title}" for title in titles]),
        (2, [f"Something like {title}, but no {genre}" for title in titles[1:4] for genre in genres[:4]]),
        (1, [f"Something {phrase}" for phrase in fact_phrases]),
        (2, [f"I'm in the mood for {genre}, something less well known" for genre in genres[1:]]),
    )
    for expected_count, messages in templates:
        for message in messages[:_MAX_CANDIDATES]:
            state = parse_conversation([message])
            is_unambiguous = not (state.last_update.unknown_titles or state.last_update.title_guesses)
            parsed_count = len(state.liked_items) + len(state.include_constraints) + len(state.exclude_constraints)
            if is_unambiguous and parsed_count == expected_count:
                yield message
                break
