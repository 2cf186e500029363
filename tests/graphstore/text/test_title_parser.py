"""Title parsing, and its use by the linker, the name search and entity linking."""

import pytest

from graphstore.linking.spelling import parse_catalogue_title
from graphstore.mentions.linker import MentionLinker
from graphstore.text.names import NameIndex
from graphstore.text.title_parser import parse_title


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Alien", ("Alien", "", "", "Alien")),
        ("Alien  (1979) ", ("Alien", "", "1979", "Alien")),
        ("Alien (0)", ("Alien", "", "", "Alien")),
        ("功夫（2004）", ("功夫", "", "2004", "功夫")),
        ("(1979)", ("(1979)", "", "", "(1979)")),
        ("Postino, Il (1994)", ("Il Postino", "", "1994", "Postino, Il")),
        ("Postman, The (Postino, Il) (1994)", ("The Postman", "Il Postino", "1994", "Postman, The (Postino, Il)")),
        ("Seven (a.k.a. Se7en)", ("Seven", "Se7en", "", "Seven (a.k.a. Se7en)")),
        ("I, Robot", ("I, Robot", "", "", "I, Robot")),
    ],
)
def test_parse_title_returns_name_qualifier_year_and_full_name(title, expected):
    assert parse_title(title) == expected


def test_all_title_consumers_move_trailing_article_to_front():
    title, message = "Postino, Il (1994)", "I loved Il Postino"
    linker = MentionLinker({"postino": title}, {}, [])
    assert linker.link_mentions(message) == [("Item", "postino", 8, 10, 1)]
    assert linker.locate_item(message, "postino") == ("Item", "postino", 8, 10, 1)
    assert NameIndex([title]).find_matches("il postino") == [(0, 0.98)]
    assert parse_catalogue_title(title) == (("Il Postino",), 1994)
