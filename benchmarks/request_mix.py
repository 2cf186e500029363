"""Varied bodies for `POST /recommend`, so that no cache of whole responses would answer one."""

import random
import re
from itertools import accumulate

from models.ranking.dialogue_ranker import DialogueRanker

MESSAGE_TEMPLATES = [
    "i loved {} and {}",
    "something like {} but funnier, not {}",
    "Hi! I have seen {}. Is {} any good?",
]


def generate_bodies(advisor, seed):
    """Yield bodies without end, each with two items drawn by popularity and with a `tail` between 0 and 1.

    A dialogue model gets their titles in a message, and any other model their ids. Half of the bodies have a user.
    """
    rng, graph, user_ids = random.Random(seed), advisor.ranker.graph, advisor.list_user_ids()
    cumulative_weights = list(accumulate((graph.popularity + 1).tolist()))
    while True:
        items = rng.choices(range(graph.items), cum_weights=cumulative_weights, k=2)
        body = {"tail": rng.random()} | ({"user_id": rng.choice(user_ids)} if user_ids and rng.random() < 0.5 else {})
        if isinstance(advisor.ranker, DialogueRanker):
            titles = [re.sub(r" \(\d+\)$", "", graph.titles[item]).lower() for item in items]
            yield body | {"messages": [{"role": "user", "text": rng.choice(MESSAGE_TEMPLATES).format(*titles)}]}
        else:
            yield body | {"items": [graph.item_ids[item] for item in items]}
