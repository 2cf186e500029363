"""Train the tagger of `models/parsing/message_parser.py`.

python -m tools.language.train_requests --data DIRECTORY

It learns from model-written templates, whose plots include clauses of item descriptions, and from the training
dialogues of ReDial (Li et al., 2018, CC BY 4.0), which mostly show what is not a description. The templates' marks are:

- an act's name, and the keys of `FLAGS_BY_MARK`, for the entire message;
- `d`, a description whose topics are meant, and `p`, a plot or a use whose topic words are not meant;
- `x`, something that is rejected or merely allowed, and `t`, any other topic that is meant;
- `genre` and `name`, entities of the catalogue, and `credit`, a name that is not meant;
- `title` and `series`; `only`; the connectors `and` and `or`; the roles; and the other labels of the head `tag`.
"""

import argparse
import csv
import re
from pathlib import Path
from random import Random

from benchmarks.stance import read_redial_messages
from graphstore.manifest import list_built_in_manifests
from graphstore.mentions.tagger import WEIGHTS_DIRECTORY
from graphstore.text.english import CATEGORY_NOUNS, is_conversation_word
from graphstore.text.phrases import SpanSelector, TokenizedText
from graphstore.text.word_vectors import load_word_vectors
from models.parsing.message_parser import encode_message
from models.parsing.topics import TopicMatcher
from models.parsing.types import Connector, DialogueAct, LinkedEntities, Topic, TopicKind, TopicMention
from tools.language.templates import escape_text, generate_message, load_grammar
from tools.language.training import Example, Label, label_tokens, train_tagger

FLAGS_BY_MARK = {
    "replace": "is_replacement",
    "refine": "is_refinement",
    "correct": "is_correction",
    "repeat": "repeats_stance",
}
REFERENCE_TAGS = ["ordinal", "pronoun", "plural", "same", "year", "original", "remake", "other"]
TAGS_BY_MARK = {"d": "description", "p": "description", "x": "excluded"} | {tag: tag for tag in REFERENCE_TAGS}
ROLES = ["starring", "director", "writer", "author"]
ACTS = [act.name for act in DialogueAct]  # in descending order of priority
LABELS_BY_HEAD = {
    "act": ["OTHER", *ACTS[:-1]],
    "tag": ["none", "description", "excluded", *REFERENCE_TAGS],
    "role": ["none", *ROLES],
    "connector": [connector.name for connector in Connector],
} | {head: ["false", "true"] for head in ("is_meant", "is_exclusive", "is_series", *FLAGS_BY_MARK.values())}
TEMPLATE_COUNTS = {"en": 100_000, "zh": 7_000}
REDIAL_MESSAGE_COUNT = 36_000
UNTAGGED_TOKEN_WEIGHT = 0.4
GENRES = "action adventure animation biography comedy crime documentary drama family fantasy history horror metal music"
GENRES += " musical mystery romance sci-fi science-fiction sport thriller war western ambient dance rap short"

# The patterns of the symbols that come from item descriptions. `_CLAUSE_TAIL` matches the rest of a short clause.
_CLAUSE_TAIL = r"(?: [a-z'-]+){1,8}(?=[,.;]| and | who | when )"
_PHRASE_END = r"(?=[,.]| (?:who|and|in|to|is|are|of)\b)"
PATTERNS_BY_SYMBOL = {
    "catalogue_word": rf"\b(?:an?|the|of) ([a-z]{{3,}}){_PHRASE_END}",
    "catalogue_plural": rf"\b(?:of|with|by|from|the|two) ([a-z]{{2,}}[^\Wsu]s){_PHRASE_END}",
    "catalogue_modifier": rf"\ban? ([a-z-]{{4,}}) [a-z]{{3,}}{_PHRASE_END}",
    "catalogue_verb": r"\bto ([a-z]{3,}) (?:an?|the|his|her|their)\b",
    "catalogue_phrase": rf"\b(an?(?: [a-z-]{{3,}}){{1,3}}?){_PHRASE_END}",
    "catalogue_predicate": rf"\b(?:who|that|he|she|and) ((?!his|its|this)[a-z]+s{_CLAUSE_TAIL})",
    "catalogue_purpose": rf"\b(to [a-z]{{3,}} (?:an?|the|his|her|their){_CLAUSE_TAIL})",
    "catalogue_gerund": rf"\b(?:by|of|for|after|while) ([a-z]{{3,}}ing{_CLAUSE_TAIL})",
    "catalogue_setting": rf"\b((?:in|on|at|during|after|before|inside|until|because|while|without){_CLAUSE_TAIL})",
}

# A ReDial message has no label where it may hold a description, and none for a head whose cue word it has.
DESCRIPTION_CUE = re.compile(
    r"\b(?:something|anything|(?:how|what) about|(?:looking|mood) for|want|recommend|suggest|know any)\b[^.!?]*"
    r"|(?:[\w-]+ ){0,2}(?:movies|films|flicks|stories|stuff|ones)\b(?: (?:about|with|where|that|set|based) [^.!?]*)?"
    r"|\b(?:like|love|enjoy|prefer|into|no|hate|fan of|maybe|any|some)(?: [\w-]+){1,3}\W*$|^\W*(?:\w+\b\W*){1,2}$"
    r"|^it(?:'?s| is) about .*|\ban? (?:[\w-]+ ){1,3}(?:movie|film)\b|\bto watch with my \w+"
)
CUES_BY_ACT = {
    "RESTART": "start over",
    "WHY": "why|explain",
    "ASK": r"\?|\bwh|tell me|^is ",
    "MORE": r"\b(?:more|else|others?|another|different|no|nope)\b",
    "GREET": r"\b(?:hi+|hello|hey|good|how)\b",
    "THANKS": r"thank|bye|\b(?:ok|okay|great|cool|good|nice|awesome|perfect|will|ll|have to|check|night|day)\b",
}
CUES_BY_FLAG = {
    "is_replacement": "instead|rather|actually",
    "is_refinement": r"^\W*(?:but|and|with|about|maybe|prefer|something|more|also)",
    "is_correction": r"^\W*(?:no|sorry|oops)|mean",
    "repeats_stance": "too|also|as well|either|same",
}
REFERENCE_WORD = re.compile(
    r"it|th(?:e|at|is|ose|ese|em)|ones?|two|three|both|all|of|movie|film|first|second|last|same|\d+"
)


def load_grammars(data_directory):
    """Return each language's grammar, with the symbols that come from item descriptions and from rare words."""
    descriptions = []
    for path in (
        data_directory / "redial/movie_details.csv",
        list_built_in_manifests()["sample"].with_name("items.csv"),
    ):
        with path.open(encoding="utf-8", newline="") as file:
            descriptions += [row["description"] for row in csv.DictReader(file)]
    sentences = [sentence for text in descriptions for sentence in re.split(r"(?<=[a-z]{3})[.!?;]+(?: |$)", text)]
    clauses = [clause for sentence in sentences for clause in re.split(r", | (?:who|and|when|after|while) ", sentence)]
    plots = [
        clause.lower() for clause in clauses if 4 <= len(clause.split()) <= 14 and re.match("(?i)an? |two ", clause)
    ]
    plots += [sentence[0].lower() + sentence[1:] for sentence in sentences if 5 <= len(sentence.split()) <= 22]
    symbols = {
        symbol: sorted(
            phrase
            for phrase in set(re.findall(pattern, " ".join(descriptions)))
            if not all(is_conversation_word(word) or word in CATEGORY_NOUNS for word in phrase.split())
        )
        for symbol, pattern in PATTERNS_BY_SYMBOL.items()
    } | {
        "catalogue_plot": plots,
        "rare_word": [
            word + suffix for word in list(load_word_vectors().rank_by_word)[12_000:] for suffix in ("", "o")
        ],
    }
    symbols = {name: [*map(escape_text, texts)] for name, texts in symbols.items()}
    return {language: load_grammar(f"requests.{language}") | symbols for language in TEMPLATE_COUNTS}


def build_topic_matcher(genres):
    """Return the matcher of a catalogue with `genres` and no names."""
    return TopicMatcher(LinkedEntities(dict(enumerate(genres)), {}, [9] * len(genres)), {}, {})


def perturb_text(text, random):
    """Vary the letter case and the punctuation of `text`, and sometimes transpose two letters. Offsets are kept."""
    text = random.choices([text, text[:1].upper() + text[1:], text.lower(), text.upper()], [20, 35, 44, 1])[0]
    if random.random() < 0.15:
        text = re.sub("[,.!?]", " ", text)
    if random.random() < 0.08 and (matches := list(re.finditer(r"(?<=[a-z]{2})[a-z]{2}", text))):
        match = random.choice(matches)
        text = text[: match.start()] + match[0][::-1] + text[match.end() :]
    return text


def sample_word_span(words, indices, random):
    """Return the character span of a random word among `indices`, and sometimes of the next word too."""
    index = random.choice(indices)
    return words.spans[index][0], words.spans[index + (index + 1 in indices and random.random() < 0.2)][1]


def sample_false_title(words, marks_by_word, random):
    """Return the span of up to three words that a title may match by chance, in a plot or after `about`, or None."""
    plot_indices = {index for index, marks in enumerate(marks_by_word) if "p" in marks}
    subject_indices = [
        index + 1
        for index, word in enumerate(words.normalized_words[:-1])
        if word in ("about", "with") and marks_by_word[index + 1] & {"d", "x"}
    ]
    indices = [*sorted(plot_indices), *subject_indices] if len(plot_indices) > 2 else subject_indices
    if not (indices := [index for index in indices if not is_conversation_word(words.normalized_words[index])]):
        return None
    end_index = random.choice(indices)
    start_index = end_index - random.choices([0, 1, 2], [6, 3, 1])[0]
    is_in_plot = start_index in plot_indices and len(plot_indices) > end_index - start_index + 2
    return words.spans[start_index if is_in_plot else end_index][0], words.spans[end_index][1]


def make_mention(span, kind):
    return TopicMention(*span, Topic(kind, ""))


def generate_example(grammar, matchers, random):
    """Expand and label one message. Some of its words match a title or an entity by chance, as in a large catalogue."""
    text, marks = generate_message(grammar, "message", random)
    text, has_genres = perturb_text(text, random), random.random() < 0.92
    words = TokenizedText(text)

    def find_marks(span):
        return {mark for (start, end), mark in marks if start <= span[0] and span[1] <= end}

    marks_by_word = [find_marks(span) for span in words.spans]
    titles = [span for span, mark in marks if mark == "title"]
    topics = [make_mention(span, TopicKind.NAME) for span, mark in marks if mark in ("name", "credit")]
    topics += [make_mention(span, TopicKind.GENRE) for span, mark in marks if mark == "genre" and has_genres]
    topics += matchers[has_genres].find_topics(words)
    content_indices = [index for index, word in enumerate(words.normalized_words) if not is_conversation_word(word)]
    if random.random() < 0.3 and (span := sample_false_title(words, marks_by_word, random)):
        titles.append(span)
    if (
        indices := [index for index in content_indices if marks_by_word[index] & {"d", "p", "x"}]
    ) and random.random() < 0.2:
        topics.append(
            make_mention(sample_word_span(words, indices, random), random.choice([TopicKind.GENRE, TopicKind.NAME]))
        )
    if (indices := [index for index in content_indices if marks_by_word[index] <= {*ACTS}]) and random.random() < 0.1:
        topics.append(make_mention(sample_word_span(words, indices, random), TopicKind.NAME))
    selector = SpanSelector()
    titles = [title[:2] for title in selector.select_non_overlapping(make_mention(span, None) for span in titles)]
    topics = selector.select_non_overlapping(topics)

    tokens, all_marks = encode_message(text, titles, topics), {mark for _, mark in marks}
    tags = {span: TAGS_BY_MARK[mark] for span, mark in marks if mark in TAGS_BY_MARK}
    for span, mark in marks:  # a requested genre describes the items if the catalogue has no genres
        if mark == "genre" and span[0] not in selector.claimed_offsets and not find_marks(span) & {"x", "t"}:
            tags[span] = "description"
    labels = label_tokens(tokens, "tag", tags, "none")
    labels = [label._replace(weight=UNTAGGED_TOKEN_WEIGHT) if label.values == "none" else label for label in labels]
    labels.append(Label("act", None, next((act for act in ACTS if act in all_marks), "OTHER")))
    labels += [Label(flag, None, str(mark in all_marks).lower()) for mark, flag in FLAGS_BY_MARK.items()]
    for span in titles:
        labels.append(Label("is_meant", span, str("title" in find_marks(span)).lower(), 2))
        labels.append(Label("is_series", span, str("series" in find_marks(span)).lower()))
    excluded_words = [span for span, word_marks in zip(words.spans, marks_by_word, strict=True) if "x" in word_marks]
    spans = [topic[:2] for topic in topics] + [span for span, mark in marks if mark == "same"]
    name_spans = {topic[:2] for topic in topics if topic.topic.kind == TopicKind.NAME}
    for span in spans + [span for span in excluded_words if span[0] not in selector.claimed_offsets]:
        # A match can be longer than its mark, as `not too popular` is, so its last character decides.
        span_marks = find_marks((span[1] - 1, span[1]))
        is_meant = "p" not in span_marks and bool(span_marks & {"d", "x", "t", "genre", "name", "same"})
        # A name in a description, as in `about Rome`, links too few of the items that fit.
        is_meant &= not ("d" in span_marks and span in name_spans)
        labels.append(Label("is_meant", span, str(is_meant).lower(), 2))
        if is_meant:
            is_later_word = any(mark in ("x", "t") and start < span[0] < end for (start, end), mark in marks)
            connector = (
                "QUALIFIER" if "and" in span_marks or is_later_word else "ALTERNATIVE" if "or" in span_marks else "NONE"
            )
            labels.append(Label("connector", span, connector, 2))
            labels.append(Label("role", span, next((role for role in ROLES if role in span_marks), "none")))
            labels.append(Label("is_exclusive", span, str("only" in span_marks).lower()))
    return Example(tokens, labels)


def label_redial_message(text, titles, matcher, random):
    """Return an example with the labels that hold for nearly every such message. The others are left open."""
    lowercase_text = text.lower()
    text = random.choice([text, lowercase_text])
    words, selector = TokenizedText(text), SpanSelector()
    titles = [title[:2] for title in selector.select_non_overlapping(make_mention(span, None) for span in titles)]
    topics = selector.select_non_overlapping(matcher.find_topics(words))
    content_offsets = {topic.start for topic in topics if topic.topic.kind == TopicKind.MOOD} | {
        start
        for word, (start, _) in zip(words.normalized_words, words.spans, strict=True)
        if start not in selector.claimed_offsets and not is_conversation_word(word)
    }
    cue_ranges = (range(*match.span()) for match in DESCRIPTION_CUE.finditer(lowercase_text))
    open_offsets = {offset for offsets in cue_ranges if not content_offsets.isdisjoint(offsets) for offset in offsets}
    labels = [Label("is_meant", span, "true") for span in titles]
    for start, end, topic, *_ in topics:
        labels += [Label("is_exclusive", (start, end), "false")] if "only" not in lowercase_text else []
        if topic.kind == TopicKind.GENRE:
            labels.append(Label("is_meant", (start, end), str(not text.endswith((" my ", " our "), 0, start)).lower()))
    indices = [index for index, (start, _) in enumerate(words.spans) if start not in open_offsets]
    if indices and random.random() < 0.15:
        false_name = make_mention(sample_word_span(words, indices, random), TopicKind.NAME)
        if not text[false_name.start].isupper() and selector.select_non_overlapping([false_name]):
            topics.append(false_name)
            labels.append(Label("is_meant", false_name[:2], "false"))
    tokens = encode_message(text, titles, topics)
    labels += [
        Label(
            "tag", span, ["none", *REFERENCE_TAGS] if REFERENCE_WORD.fullmatch(key) else "none", UNTAGGED_TOKEN_WEIGHT
        )
        for span, key in zip(tokens.spans, tokens.keys, strict=True)
        if span[0] not in open_offsets or key == "<title>"
    ]
    labels.append(Label("act", None, [act for act in ACTS if re.search(CUES_BY_ACT.get(act, ""), lowercase_text)]))
    labels += [Label(flag, None, "false") for flag, cue in CUES_BY_FLAG.items() if not re.search(cue, lowercase_text)]
    return Example(tokens, labels)


def main():
    """Generate the examples and train the tagger."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=WEIGHTS_DIRECTORY / "requests.safetensors")
    parser.add_argument("--epochs", type=int, default=4)
    arguments, random = parser.parse_args(), Random(0)
    grammars, matchers = load_grammars(arguments.data), [build_topic_matcher([]), build_topic_matcher(GENRES.split())]
    examples = [
        generate_example(grammars[language], matchers, random)
        for language, count in TEMPLATE_COUNTS.items()
        for _ in range(count)
    ]
    messages = random.sample(read_redial_messages(arguments.data, "train"), REDIAL_MESSAGE_COUNT)
    examples += [label_redial_message(text, spans, matchers[1], random) for text, spans, _ in messages]
    train_tagger(examples, LABELS_BY_HEAD, arguments.output, epochs=arguments.epochs)


if __name__ == "__main__":
    main()
