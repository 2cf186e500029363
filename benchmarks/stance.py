"""Score the rejections that ingest and serving find, on ReDial's questionnaires and on model-written sentences.

python -m benchmarks.stance --data DIRECTORY [--split valid]

Each title in a seeker's message is scored against that seeker's answer, "liked" or "disliked"; "did not say" is left
out. An answer covers the whole dialogue, so many disliked titles have no negative word in their message.
"""

import argparse
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphstore.filesystem.settings import read_toml
from graphstore.manifest import load_manifest
from graphstore.mentions.linker import Mention, MentionLinker
from graphstore.mentions.stance import classify_stances
from graphstore.readers.catalogue.items import read_items
from graphstore.readers.dialogues.redial import read_redial
from graphstore.readers.rows.json_records import read_json_records
from graphstore.splitting.dialogues import assign_splits

SENTENCES_PATH = Path(__file__).with_name("stance_sentences.toml")
NO, YES = 0, 1  # answers in a questionnaire; 2 is "did not say"


class LabelledMessage(NamedTuple):
    text: str
    spans: list[tuple[int, int]]
    answers: list[dict[str, int]]  # per span, the speaker's answers to `liked` and `seen`, if any


def read_redial_messages(data_directory, split):
    """Return every message of `split` with the spans of its titles. Only the seeker's titles have answers."""
    manifest = load_manifest("redial", data_directory)
    titles = read_items(manifest.iter_sources("items"))["title"].to_dict()
    dialogues, answers_by_dialogue = [], {}
    for source in manifest.iter_sources("dialogues"):
        for _, record in read_json_records(source.path):
            answers_by_dialogue[str(record["conversationId"])] = record["initiatorQuestions"] or {}
        for dialogue in read_redial(source, titles):
            dialogue.split = source.split
            dialogues.append(dialogue)
    assign_splits(dialogues)
    messages = []
    for dialogue in (dialogue for dialogue in dialogues if dialogue.split == split):
        for message in dialogue.messages:
            answers = answers_by_dialogue[dialogue.id] if message.role == "user" else {}
            spans = [(span.position, span.position + span.length) for span in message.spans]
            messages.append(LabelledMessage(message.text, spans, [answers.get(span.id, {}) for span in message.spans]))
    return messages


def parse_sentence(marked_text):
    """Parse a sentence in which `[-horror]` is a rejected mention and `[+comedy]` is any other."""
    text, *parts = re.split(r"\[([+-])(.*?)\]", marked_text)
    spans = []
    for mention, following_text in zip(parts[1::3], parts[2::3], strict=True):
        spans.append((len(text), len(text) + len(mention)))
        text += mention + following_text
    return LabelledMessage(text, spans, [{"liked": NO if sign == "-" else YES} for sign in parts[::3]])


def predict_at_ingest(linker, text, spans):
    item_mentions = [Mention("Item", "", start, end - start) for start, end in spans]
    return [mention.polarity < 0 for mention in linker.link_mentions(text, item_mentions)]


def predict_when_served(text, spans):
    return [stance.is_rejection for stance in classify_stances(text, spans).values()]


def compute_metrics(messages, predict):
    """Return the precision, recall and F1 of dislikes, and the mean F1 of both classes, over the labelled spans."""
    messages = [message for message in messages if any(message.answers)]
    start_time = time.process_time()
    pairs = [
        (answer["liked"] == NO, is_rejected)
        for text, spans, answers in messages
        for answer, is_rejected in zip(answers, predict(text, spans), strict=True)
        if answer.get("liked") in (NO, YES)
    ]
    milliseconds = 1000 * (time.process_time() - start_time) / len(messages)
    expected, actual = np.array(pairs).T

    def compute_f1(expected, actual):
        return 2 * (expected & actual).sum() / (expected.sum() + actual.sum())

    return {
        "mentions": len(pairs),
        "disliked": int(expected.sum()),
        "precision": expected[actual].mean(),
        "recall": actual[expected].mean(),
        "F1": compute_f1(expected, actual),
        "macro F1": (compute_f1(expected, actual) + compute_f1(~expected, ~actual)) / 2,
        "accuracy": (expected == actual).mean(),
        "ms a message": milliseconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    arguments, linker = parser.parse_args(), MentionLinker({}, {}, ())
    messages_by_name = {
        "ReDial": read_redial_messages(arguments.data, arguments.split),
        "sentences": [parse_sentence(sentence) for sentence in read_toml(SENTENCES_PATH)[arguments.split]],
    }
    predictors = {"ingest": lambda text, spans: predict_at_ingest(linker, text, spans), "serving": predict_when_served}
    for name, messages in messages_by_name.items():
        for stage, predict in predictors.items():
            metrics = compute_metrics(messages, predict)
            print(f"{name}, {stage}:", ", ".join(f"{key} {round(value, 3)}" for key, value in metrics.items()))


if __name__ == "__main__":
    main()
