"""The stances that the trained tagger finds, at ingest and when serving."""

import re
from itertools import cycle, islice

import pytest

from graphstore.ingest import provenance
from graphstore.manifest import load_manifest
from graphstore.mentions.linker import Mention, MentionLinker
from graphstore.mentions.stance import Stance, classify_stances
from graphstore.text.tokens import find_word_spans

LINKER = MentionLinker({}, {"horror": "horror"}, ["zombie", "hate", "boring", "僵尸"])


def parse_marked_text(marked_text):
    """Return the text without its square brackets, and the spans that they enclose."""
    parts = re.split(r"[\[\]]", marked_text)
    offsets = [len("".join(parts[:index])) for index in range(1, len(parts))]
    return "".join(parts), list(zip(offsets[::2], offsets[1::2], strict=True))


@pytest.mark.parametrize(
    ("marked_text", "expected"),
    [
        ("[Alien] sucks", [True]),
        ("I don't hate [Alien]", [False]),
        ("[Speed] wasn't good at all", [True]),
        ("[Speed] wasn't bad at all", [False]),
        ("something like [The Conjuring] but [science fiction]", [False, False]),
        ("like [Alien] but [family friendly], and no [gore]", [False, False, True]),
        ("I've seen [Prometheus] but it wasn't for me", [True]),
        ("I watched [Heat] yesterday. It was dreadful.", [True]),
        ("I watched [Heat] yesterday. It was wonderful.", [False]),
        ("I don't just want [horror]", [False]),
        ("I do not want to watch only [horror]", [False]),
        ("I just don't want [horror]", [True]),
        ("I don't really want [horror]", [True]),
        ("anything but [horror]", [True]),
        ("skip [2] and [4]", [True, True]),
        ("nothing but [horror]", [False]),
        ("no [horror], [war], [anime] or [Tom Cruise]", [True] * 4),
        ("loved [Alien], hated [Alien 3], never saw [Prometheus]", [False, True, False]),
        ("I loved [Don't Look Up] and [No Country for Old Men]", [False, False]),
        ("I hated [Life Is Beautiful]", [True]),
        ("a [man] who cannot [form] [new] [memories]", [False] * 4),
        ("a [comedy] where nobody [dies]", [False, False]),
        ("a [thriller] in which no one believes the [witness]", [False, False]),
        ("I couldn't put [Dune] down", [False]),
        ("I could do without the [gore]", [True]),
        ("anything other than a [thriller]", [True]),
        ("nothing that was made in the [70s]", [True]),
        ("whatever has [Meryl Streep] in it", [False]),
        ("don't give me anything with [Brad Pitt], [Tom Hanks] or [Julia Roberts]", [True] * 3),
        ("不要[恐怖片]，我喜欢[《不能说的秘密》]", [True, False]),
    ],
)
def test_ingest_and_serving_find_same_rejections(marked_text, expected):
    text, spans = parse_marked_text(marked_text)
    assert [stance.is_rejection for stance in classify_stances(text, spans).values()] == expected
    mentions = LINKER.link_mentions(text, [Mention("Item", "", start, end - start) for start, end in spans])
    assert [mention.polarity < 0 for mention in mentions if mention.label == "Item"] == expected


@pytest.mark.parametrize(
    ("marked_text", "expected"),
    [
        ("I haven't seen [Alien]", Stance.NEUTRAL),
        ("[3]", Stance.NEUTRAL),
        ("I want a [comedy]", Stance.LIKED),
        ("I saw [Alien]", Stance.SEEN),
        ("it was [funny]", Stance.DESCRIBED),
        ("[horror] is fine", Stance.ALLOWED),
        ("but not [Aliens]", Stance.SKIPPED),
        ("I hate [horror]", Stance.DISLIKED),
    ],
)
def test_each_stance_is_recognized(marked_text, expected):
    assert list(classify_stances(*parse_marked_text(marked_text)).values()) == [expected]


@pytest.mark.parametrize(
    "target",
    [
        "anything with [Brad Pitt]",
        "any more stuff by [Nolan]",
        "movies that have [clowns] in them",
        "books about [war]",
        "another [western]",
    ],
)
@pytest.mark.parametrize(
    ("request_phrase", "exclusion_phrase"),
    [
        ("give me", "don't give me"),
        ("could you show me", "could you not show me"),
        ("I really want to watch", "I don't really want to watch"),
        ("we are looking for", "we aren't looking for"),
        ("ok send me", "ok leave out"),
    ],
)
def test_negation_applies_across_intervening_words(request_phrase, exclusion_phrase, target):
    (request_stance,) = classify_stances(*parse_marked_text(f"{request_phrase} {target}")).values()
    (exclusion_stance,) = classify_stances(*parse_marked_text(f"{exclusion_phrase} {target}")).values()
    assert request_stance == Stance.LIKED
    assert exclusion_stance.is_rejection


@pytest.mark.parametrize("marked_text", ["from the [80s]", "with [Tom Hanks]", "actually do you have a [musical]"])
def test_follow_up_is_request(marked_text):
    (stance,) = classify_stances(*parse_marked_text(marked_text)).values()
    assert stance in (Stance.LIKED, Stance.NEUTRAL)


@pytest.mark.parametrize("element_count", [5, 10, 40])
@pytest.mark.parametrize(("template", "expected"), [("no {} or [war]", True), ("I love {} and [war]", False)])
def test_preceding_stance_applies_to_entire_list(template, expected, element_count):
    elements = islice(cycle(["[horror]", "[anime]", "[Tom Cruise]", "[westerns]"]), element_count)
    stances = classify_stances(*parse_marked_text(template.format(", ".join(elements))))
    assert [stance.is_rejection for stance in stances.values()] == [expected] * (element_count + 1)


def test_opinion_words_may_be_spans():
    text = "Alien was boring"
    assert classify_stances(text, find_word_spans(text))[0, 5] == Stance.DISLIKED


def test_stances_are_found_throughout_long_message():
    text, spans = parse_marked_text("I hate [horror]. I love [comedies]. " * 300)
    assert list(classify_stances(text, spans).values()) == [Stance.DISLIKED, Stance.LIKED] * 300


@pytest.mark.parametrize(("text", "expected"), [("no zombies", -1), ("I love zombies", 1), ("我不喜欢僵尸", -1)])
def test_concept_has_polarity_in_message_without_items(text, expected):
    assert [mention.polarity for mention in LINKER.link_mentions(text)] == [expected]


@pytest.mark.parametrize(("text", "expected"), [("I didn't like it", -1), ("I loved it", 1), ("", 1)])
def test_item_that_is_not_in_text_has_polarity_of_last_word(text, expected):
    assert LINKER.link_mentions(text, [Mention("Item", "mug", len(text), 0)])[-1].polarity == expected


def test_batches_match_separate_calls():
    texts = ["I hate", "horror", "", "no zombies", "zombies", "horror is boring", "no"]
    expected = [LINKER.link_mentions(text) for text in texts]
    assert list(LINKER.link_messages((text, None) for text in texts * 20)) == expected * 20


def test_source_hashes_depend_on_tagger_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "WEIGHTS_DIRECTORY", tmp_path)
    manifest, weights_path = load_manifest("sample"), tmp_path / "stance.safetensors"
    weights_path.write_text("old")
    old_hashes = provenance.compute_source_hashes(manifest)
    weights_path.write_text("new")
    assert provenance.compute_source_hashes(manifest) != old_hashes
