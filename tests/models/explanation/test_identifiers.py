"""Detection of ids among names, and the labels and phrases of predicates."""

import pytest

from models.explanation.identifiers import is_opaque_entity_name, is_opaque_title
from models.explanation.templates import format_predicate, get_phrase_template, normalize_predicate

IDENTIFIERS = [
    *("m.07ycd3", "m.027 pxd", "/m/027rn", "027rn", "g.11b6", "Q30", "wd:Q17738", "tt0111161", "B000FA64PK", "_:b12"),
    *("3fw2X5bZYeW9xCz_zGhOHg", "123e4567-e89b-12d3-a456-426614174000", "https://example.org/x"),
]
NAMES = ["U2", "Blink-182", "M83", "3M", "THX 1138", "WH-1000XM4", "m.A.A.d city", "007 Legends", "周杰伦", "Q-Tip"]


def test_identifiers_are_opaque_and_names_are_not():
    assert [name for name in IDENTIFIERS + NAMES if is_opaque_entity_name(name)] == IDENTIFIERS
    assert [name for name in IDENTIFIERS + NAMES if is_opaque_title(name, "7")] == IDENTIFIERS


def test_title_that_is_the_item_id_is_opaque_only_if_it_is_a_code():
    assert [name for name in ("1917", "sku-7", "Trail Jacket", "Alien") if is_opaque_title(name, name)] == [
        "1917",
        "sku-7",
    ]
    assert not is_opaque_title("1917", "7")


@pytest.mark.parametrize(
    ("predicate", "expected_label", "expected_phrase"),
    [
        ("http://dbpedia.org/ontology/recordLabel", "record label", "on the label X"),
        ("film.film.actor", "actor", "starring X"),
        ("film.film.starring..film.performance.actor", "actor", "starring X"),
        ("music.artist.home_page", "home page", "home page: X"),
        ("has_author", "author", "by X"),
        ("wdt:P57", "director", "directed by X"),
        ("p136", "genre", "X"),
        ("tag3", "tag", "filed under X"),
        ("导演", "导演", "导演: X"),
        *((name, "linked to", "linked to X") for name in ("P9999", "7", "relation_7", "wikiPageWikiLink", "{}")),
    ],
)
def test_predicate_has_readable_label_and_phrase(predicate, expected_label, expected_phrase):
    name = normalize_predicate(predicate)
    assert (format_predicate(name), get_phrase_template(name).forward.format("X")) == (expected_label, expected_phrase)
