"""Train the title tagger: `python -m tools.language.train_titles SNAPSHOT`, with a snapshot of redial-full.

The examples are ReDial's training dialogues (Li et al., 2018; CC BY 4.0) and model-written templates. They are grouped
into episodes, each with its own catalogue: large or small, with or without popularity, and lacking some of the titles
that its messages mention. The tagger therefore learns to use a catalogue, and does not depend on one.
"""

import argparse
import re
from collections import Counter
from functools import cache
from itertools import batched
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.noisy_dialogues import perturb_title
from graphstore.mentions.tagger import WEIGHTS_DIRECTORY
from graphstore.mentions.titles import TOKEN_LABELS, TitleMatcher
from graphstore.snapshot import Snapshot, archive
from graphstore.snapshot.types import TRAIN
from graphstore.text.english import CATEGORY_NOUNS, is_conversation_word
from graphstore.text.names import split_normalized_words, strip_article
from graphstore.text.phrases import TokenizedText, make_phrase_key
from graphstore.text.title_parser import parse_title
from graphstore.text.tokens import HAN_PATTERN
from graphstore.text.word_vectors import load_word_vectors
from models.dialogues.corpus import Corpus
from models.explanation.facts import CatalogueFacts
from tools.language.templates import MarkedText, escape_text, generate_message, load_grammar
from tools.language.training import Example, Label, train_tagger

_TEMPLATE_COUNTS = {"titles.en": 56_000, "titles.zh": 10_000}
_HIDDEN_RATES = {"titles.en": 0.45, "titles.zh": 0.08}  # without capitals or word vectors, a title needs a match
_UNTITLED_MESSAGE_RATE = 0.4  # the share of ReDial's messages without a title that is used
_NAME_IN_TITLE_RATE = 0.1  # per word
_LARGE_EPISODE_SIZE, _SMALL_EPISODE_SIZE = 3000, 200  # messages


class Episode(NamedTuple):
    """Messages that share a catalogue. Their marks are `title`, `unknown`, `name` and `ignored`."""

    messages: list[MarkedText]
    popularity_by_title: dict[str, int]


@cache
def make_name_key(title):
    """Return a key that remakes and duplicates of `title` share."""
    return make_phrase_key(strip_article(split_normalized_words(parse_title(title).name)))


def read_redial_messages(directory, snapshot, topic_matcher, random):
    """Yield training messages with their titles marked. Some titles are replaced, so that rare ones occur too."""
    graph, dialogues, texts = snapshot.graph, snapshot.dialogues, archive.read_message_texts(directory)
    for index in (dialogues.split[dialogues.dialogue_by_message] == TRAIN).nonzero()[0].tolist():
        titles = {graph.titles[node] for node in dialogues.mentions[index].tolist() if node < graph.items}
        if not titles and random.random() > _UNTITLED_MESSAGE_RATE:
            continue
        pattern = "|".join(map(re.escape, sorted(titles, key=len, reverse=True)))
        text, marks = "", []
        for part_index, part in enumerate(re.split(f"({pattern})", texts[index]) if titles else [texts[index]]):
            if part_index % 2:
                part = random.choice(graph.titles) if random.random() < 0.15 else part
                marks.append(((len(text), len(text) + len(part)), "title"))
            text += part
        topics = topic_matcher.find_topics(TokenizedText(text))
        yield MarkedText(text, marks + [(topic[:2], "name") for topic in topics])


def mark_untagged_titles(messages, popularity_by_title):
    """Return `messages` with the mark `ignored` on each phrase that is probably a title that its writer did not tag.

    These are capitalized words inside a sentence, and matches of titles that are tagged more often than not.
    """
    matcher, popularity = TitleMatcher([*popularity_by_title]), [*popularity_by_title.values()]
    words_by_message, matches_by_message = [], []
    for text, marks in messages:
        for (start, end), _ in marks:
            text = text[:start] + "#" * (end - start) + text[end:]
        words_by_message.append(words := TokenizedText(text))
        matches_by_message.append([match for match in matcher.find_matches(words) if not match.typos])
    counts = Counter((*match.variants_by_row,) for matches in matches_by_message for match in matches)
    is_mostly_tagged = {rows: sum(popularity[row] for row in rows) > count / 2 for rows, count in counts.items()}
    marked_messages = []
    for message, words, matches in zip(messages, words_by_message, matches_by_message, strict=True):
        spans = [match.span for match in matches if is_mostly_tagged[*match.variants_by_row,]]
        for match in re.finditer(r"(?<=[\w,] )(?:[A-Z][a-z']+(?: of| the| and)* ?)+\d?", words.text):
            if not all(
                is_conversation_word(word) or word in CATEGORY_NOUNS for word in split_normalized_words(match[0])
            ):
                spans.append(match.span())
        marked_messages.append(MarkedText(message.text, message.marks + [(span, "ignored") for span in spans]))
    return marked_messages


def generate_template_messages(name, popularity_by_title, random):
    """Return the messages of the template file `name`."""
    words = [word for word in load_word_vectors().rank_by_word if word.isalpha() and not is_conversation_word(word)]
    films = random.choices(
        [*popularity_by_title], [count**0.5 + 0.5 for count in popularity_by_title.values()], k=20_000
    )
    names = [parse_title(film).name for film in films]
    grammar = load_grammar(name) | {
        "film": [*map(escape_text, films)],
        "short_film": [escape_text(name) for name in names if len(name.split()) < 3],
        "Word": [word.title() for word in words[:3000] * 3 + words],
        "han": [chr(code) for code in range(0x4E00, 0x9FA6)],
    }
    grammar.setdefault("word", words[:6000])
    return [generate_message(grammar, "message", random) for _ in range(_TEMPLATE_COUNTS[name])]


def draw_decoy(text, excluded_spans, random):
    """Return a phrase of `text` as a title, so that the tagger sees matches that are not titles. It may be empty."""
    word_spans, is_chinese = TokenizedText(text).spans, bool(HAN_PATTERN.search(text))
    start_index = random.randrange(max(len(word_spans), 1))
    spans = word_spans[
        start_index : start_index + random.choice([1, 2, 2, 2, 2, 3] if is_chinese else [1, 1, 1, 2, 2, 3])
    ]
    if not spans or any(start < spans[-1][1] and spans[0][0] < end for start, end in excluded_spans):
        return ""
    return ("" if is_chinese else random.choice(["", "", "", "The "])) + text[spans[0][0] : spans[-1][1]].title()


def build_episodes(messages, popularity_by_title, random, decoy_rate=0.0, hidden_rate=0.4):
    """Yield episodes with all of `messages`. Two thirds of the messages get a large catalogue.

    `decoy_rate` is the share of messages that add a decoy, and `hidden_rate` that of the templates' titles to omit.
    """
    messages, all_titles = random.sample(messages, len(messages)), [*popularity_by_title]
    counts, boundary = [*popularity_by_title.values()], len(messages) * 2 // 3
    groups = [(group, True) for group in batched(messages[:boundary], _LARGE_EPISODE_SIZE, strict=False)]
    groups += [(group, False) for group in batched(messages[boundary:], _SMALL_EPISODE_SIZE, strict=False)]
    for group, is_large in groups:
        mentioned_titles = [text[slice(*span)] for text, marks in group for span, label in marks if label == "title"]
        titles = all_titles if is_large else random.choices(all_titles, counts, k=random.choice([10, 100, 400]))
        film_hidden_rate = random.choice([0.03, 0.1, 0.25] if is_large else [0.1, 0.3, 0.6])
        hidden_titles = [
            title
            for title in dict.fromkeys(mentioned_titles)
            if random.random() < (film_hidden_rate if title in popularity_by_title else hidden_rate)
        ]
        decoys = [draw_decoy(text, dict(marks), random) for text, marks in group if random.random() < decoy_rate]
        decoys += [draw_decoy(parse_title(title).name, (), random) for title in hidden_titles if random.random() < 0.6]
        catalogue = {decoy: random.choice(counts) for decoy in decoys if decoy}
        catalogue |= {title: popularity_by_title[title] for title in titles}
        catalogue |= {title: popularity_by_title.get(title, 2 * random.choice(counts)) for title in mentioned_titles}
        hidden_keys, has_popularity = set(map(make_name_key, hidden_titles)), random.random() < 0.7
        catalogue = {
            title: count * has_popularity
            for title, count in catalogue.items()
            if make_name_key(title) not in hidden_keys
        }
        yield Episode(list(group), catalogue)


def spell_title(title, is_lowercase, random):
    """Return `title` as a user might type it, and the year that follows it, if any."""
    name, _, year, _ = parse_title(title)
    if random.random() < 0.15:
        name = re.split(r": | - |,? (?=\d+ ?(?:ml|l|g|cm|oz|kg|-pack)$)", name)[0]
    style = random.random()
    if style < (0.7 if is_lowercase else 0.25):
        name = perturb_title(name, random)
        name = random.choice([name, name, name.capitalize(), name.title()])
    elif style > 0.9:
        name = re.sub("^The ", random.choice(["", "the "]), name)
    year_formats = [" ({})", " ({})", " ({})", " {}", " from {}"]
    return name, random.choice(year_formats).format(year) if year and random.random() < 0.12 else ""


def draw_name_spans(words, marks, topic_matcher, random):
    """Return the spans of genres and people. In some catalogue, any word of a title is one, as in `Star Wars`."""
    spans = [span for span, label in marks if label == "name"] + [
        topic[:2] for topic in topic_matcher.find_topics(words)
    ]
    for (start, end), label in marks:
        title_spans = [span for span in words.spans if start <= span[0] < end and label == "title"]
        spans += [span for span in title_spans if len(title_spans) > 1 and random.random() < _NAME_IN_TITLE_RATE]
    return spans


def build_example(message, matcher, topic_matcher, random):
    """Return `message` with typing noise, match features and one label for each token that is not ignored."""
    is_lowercase, has_names = random.random() < 0.5, random.random() < 0.8
    text, marks = message
    for (start, end), label in sorted(marks, reverse=True):
        if label == "title":
            name, year = spell_title(text[start:end], is_lowercase, random)
            shift = len(name + year) - (end - start)
            marks = [
                ((left + shift * (left >= end), right + shift * (left >= end)), mark)
                for (left, right), mark in marks
                if right <= start or left >= end
            ]
            text = text[:start] + name + year + text[end:]
            name_spans = TokenizedText(name).spans or [(0, len(name))]
            marks.append(((start + name_spans[0][0], start + name_spans[-1][1]), "title"))
    if len(cased_text := text.lower() if is_lowercase else text.upper() if random.random() < 0.02 else text) == len(
        text
    ):
        text = cased_text if random.random() < 0.8 else cased_text[:1].upper() + cased_text[1:]
    words = TokenizedText(text)
    name_spans = draw_name_spans(words, marks, topic_matcher, random) if has_names else []
    tokens = matcher.build_tokens(text, matcher.find_matches(words), name_spans)
    outside, first, inside = TOKEN_LABELS
    values = [outside] * len(tokens.spans)
    for span, label in sorted(marks, key=lambda mark: mark[1] in ("title", "unknown")):
        start, end = tokens.find_index_range(span)
        if label in ("title", "unknown") and end > start:
            values[start:end] = [first] + [inside] * (end - start - 1)
        elif label == "ignored" or (not has_names and end - start > 1):  # a person whom the catalogue lacks
            values[start:end] = [None] * (end - start)
    return Example(
        tokens, [Label("title", span, value) for span, value in zip(tokens.spans, values, strict=True) if value]
    )


def build_examples(directory, random):
    """Return the examples from the snapshot in `directory` and from the templates."""
    snapshot = Snapshot.load(directory)
    popularity = Corpus(snapshot.graph, snapshot.dialogues).compute_popularity(TRAIN)
    popularity_by_title = Counter()
    for title, count in zip(snapshot.graph.titles, popularity.tolist(), strict=True):
        popularity_by_title[title] += count
    topic_matcher = CatalogueFacts(snapshot.graph, popularity).build_topic_matcher()
    messages = list(read_redial_messages(directory, snapshot, topic_matcher, random))
    episodes = list(build_episodes(mark_untagged_titles(messages, popularity_by_title), popularity_by_title, random))
    for name in _TEMPLATE_COUNTS:
        messages = generate_template_messages(name, popularity_by_title, random)
        episodes += build_episodes(messages, popularity_by_title, random, 0.35, _HIDDEN_RATES[name])
    examples = []
    for messages, catalogue in episodes:
        matcher = TitleMatcher([*catalogue], [*catalogue.values()])
        examples += [build_example(message, matcher, topic_matcher, random) for message in messages]
    return [example for example in examples if example.labels]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path)
    examples = build_examples(parser.parse_args().snapshot, Random(0))
    train_tagger(examples, {"title": TOKEN_LABELS}, WEIGHTS_DIRECTORY / "titles.safetensors", epochs=4)


if __name__ == "__main__":
    main()
