"""Train the tagger of `graphstore/mentions/stance.py`.

python -m tools.language.train_stance --data DIRECTORY

The examples are the model-written templates and the training dialogues of ReDial (Li et al., 2018, CC BY 4.0). A
questionnaire says whether the seeker liked and saw a film, but not in which message they said so. "Disliked" therefore
labels only the seeker's mentions in messages with a negative word, and a message without one rejects nothing.
"""

import argparse
from pathlib import Path
from random import Random

import torch

from benchmarks.stance import NO, YES, read_redial_messages
from graphstore.mentions.linker import has_negative_word
from graphstore.mentions.stance import Stance, split_message
from graphstore.mentions.tagger import WEIGHTS_DIRECTORY
from graphstore.text.tokens import STOPWORDS, find_word_spans
from graphstore.text.word_vectors import load_word_vectors
from tools.language.templates import escape_text, generate_message, load_grammar
from tools.language.training import Example, Label, train_tagger

HEAD = "stance"
LABELS_BY_HEAD = {HEAD: [stance.name for stance in Stance]}
REJECTIONS = frozenset(stance.name for stance in Stance if stance.is_rejection)
NON_REJECTIONS = frozenset(LABELS_BY_HEAD[HEAD]) - REJECTIONS
TEMPLATE_COUNTS = {"en": 110_000, "zh": 9_000}
TITLE_MESSAGE_RATE, OTHER_MESSAGE_RATE = 0.7, 0.07  # the sampling rates of ReDial's messages without an answer
DISLIKE_COPY_COUNT = 5
OTHER_WORD_WEIGHT = 0.15


def load_grammars(titles):
    """Return each language's grammar, with `titles` and the known English words as further symbols."""
    words = [word for word in list(load_word_vectors().rank_by_word)[400:] if word not in STOPWORDS]
    names = [title.rsplit(" (", 1)[0].strip() for title in titles]
    titles = [title for title in (*titles, *names, *names) if title.isascii()]  # a change of case keeps their length
    symbols = {"catalogue_title": [*map(escape_text, titles)], "any_word": [*map(escape_text, words)]}
    return {language: load_grammar(f"stance.{language}") | symbols for language in TEMPLATE_COUNTS}


def label_other_words(tokens, labels):
    """Return a label for each token outside `labels` that is no stopword, because ingest classifies every keyword."""
    labelled_indices = {index for label in labels for index in range(*tokens.find_index_range(label.span))}
    return [
        Label(HEAD, span, NON_REJECTIONS, OTHER_WORD_WEIGHT)
        for index, (span, key) in enumerate(zip(tokens.spans, tokens.keys, strict=True))
        if index not in labelled_indices and key not in STOPWORDS
    ]


def generate_example(grammar, random):
    """Expand one message. The words of a `mention` are sometimes separate spans, as keywords are at ingest."""
    text, marks = generate_message(grammar, "message", random)
    text = random.choices([text, text[:1].upper() + text[1:], text.lower(), text.upper()], [20, 15, 14, 1])[0]
    stance_marks, labels = [mark for mark in marks if mark[1].isupper()], []
    for (start, end), kind in (mark for mark in marks if mark[1].islower()):
        stances = next((names for span, names in stance_marks if span[0] <= start and end <= span[1]), "ACCEPTED")
        is_split = kind == "mention" and text.isascii() and random.random() < 0.5
        for word_start, word_end in find_word_spans(text[start:end]) if is_split else [(0, end - start)]:
            values = NON_REJECTIONS if stances == "ACCEPTED" else stances.split("/")
            labels.append(Label(HEAD, (start + word_start, start + word_end), values))
    tokens = split_message(text, [label.span for label in labels])
    return Example(tokens, labels + label_other_words(tokens, labels))


def select_stances(answer, is_negative):
    """Return the correct labels for a title in ReDial, if any. `is_negative`: its message has a negative word."""
    if answer.get("liked") == NO:
        return REJECTIONS if is_negative else ()
    if is_negative and answer.get("liked") != YES:
        return ()
    return NON_REJECTIONS - {Stance.SEEN.name} if answer.get("seen") == NO else NON_REJECTIONS


def replace_titles(text, labels, grammar, random):
    """Return `text` and `labels` with a topic in place of some titles, so that the labels also apply to topics."""
    new_text, new_labels, offset = "", [], 0
    for label in labels:
        start, end = label.span
        word = generate_message(grammar, "word", random).text if random.random() < 0.4 else text[start:end]
        new_text += text[offset:start]
        new_labels.append(label._replace(span=(len(new_text), len(new_text) + len(word))))
        new_text, offset = new_text + word, end
    return new_text + text[offset:], new_labels


def label_redial_messages(messages, grammar, random):
    """Yield the examples for a sample of `messages`, and for variants of those that have answers."""
    for text, spans, answers in messages:
        if not any(answers) and random.random() > (TITLE_MESSAGE_RATE if spans else OTHER_MESSAGE_RATE):
            continue
        tokens = split_message(text, spans)
        is_negative = has_negative_word(" ".join(tokens.keys))  # without the titles' words
        labels = [
            Label(HEAD, span, select_stances(answer, is_negative)) for span, answer in zip(spans, answers, strict=True)
        ]
        word_labels = [] if is_negative else label_other_words(tokens, labels)
        yield Example(tokens, [label for label in labels if label.values] + word_labels)
        has_dislike = any(label.values == REJECTIONS for label in labels)
        for _ in range(DISLIKE_COPY_COUNT if has_dislike else is_negative and any(answers)):
            new_text, new_labels = replace_titles(text, labels, grammar, random)
            new_tokens = split_message(new_text, [label.span for label in new_labels])
            yield Example(new_tokens, [label for label in new_labels if label.values])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=WEIGHTS_DIRECTORY / "stance.safetensors")
    arguments, random = parser.parse_args(), Random(0)
    messages = read_redial_messages(arguments.data, "train")
    grammars = load_grammars(sorted({text[start:end] for text, spans, _ in messages for start, end in spans}))
    examples = [
        generate_example(grammars[language], random)
        for language, count in TEMPLATE_COUNTS.items()
        for _ in range(count)
    ]
    examples += label_redial_messages(messages, grammars["en"], random)
    examples = [example for example in examples if example.labels]
    torch.set_flush_denormal(True)  # denormal floats slow down CPU training
    train_tagger(examples, LABELS_BY_HEAD, arguments.output, epochs=4, learning_rate=5e-3)


if __name__ == "__main__":
    main()
