"""Add typing noise to the titles in tagged dialogues. The output is deterministic for a given seed."""

import random
import re

from graphstore.snapshot import Snapshot, archive
from graphstore.text.title_parser import split_title

KEYBOARD_ROWS = "qwertyuiop", "asdfghjkl", "zxcvbnm"
ADJACENT_KEYS = {
    key: row[max(index - 1, 0) : index] + row[index + 1 : index + 2]
    for row in KEYBOARD_ROWS
    for index, key in enumerate(row)
}


def perturb_title(title, rng):
    """Return `title` in lower case without its year.

    It also loses its article with probability 0.25 and its punctuation with 0.5, and gets a typo with 0.15.
    """
    name = split_title(title)[0].lower().strip()
    if rng.random() < 0.25:
        name = re.sub(r"^(the|an?) ", "", name)
    if rng.random() < 0.5:
        name = " ".join(re.sub(r"[^\w\s]", " ", re.sub(r"['’.]", "", name)).split()) or name
    letter_indices = [index for index, character in enumerate(name[:-1]) if character in ADJACENT_KEYS]
    if rng.random() < 0.15 and len(letter_indices) > 3:
        index = rng.choice(letter_indices)
        letter, next_character = name[index], name[index + 1]
        typos = [
            next_character,  # deletion
            next_character + letter,  # transposition
            letter + letter + next_character,  # repetition
            rng.choice(ADJACENT_KEYS[letter]) + next_character,  # substitution
        ]
        name = name[:index] + rng.choice(typos) + name[index + 2 :]
    return name


def generate_noisy_dialogues(snapshot_directory, split, seed=0):
    """Yield the row of each dialogue in `split`, with its messages as (lower-case text, role, mentioned items)."""
    snapshot = Snapshot.load(snapshot_directory)
    graph, dialogues = snapshot.graph, snapshot.dialogues
    texts = archive.read_message_texts(snapshot_directory)
    for row in (dialogues.split == split).nonzero()[0].tolist():
        rng, messages = random.Random(f"{seed}:{dialogues.ids[row]}"), []
        for message in range(dialogues.starts[row], dialogues.starts[row + 1]):
            items = [node for node in dialogues.mentions[message].tolist() if node < graph.items]
            processed_text, remaining_text = "", texts[message]
            for item in items:
                prefix, matched_title, suffix = remaining_text.partition(graph.titles[item])
                if matched_title:
                    processed_text += prefix + perturb_title(matched_title, rng)
                    remaining_text = suffix
            messages.append(((processed_text + remaining_text).lower(), int(dialogues.role[message]), items))
        yield row, messages
