"""Detection of names that are only identifiers, which mean nothing to a user."""

import re

from graphstore.text.title_parser import split_title

# Ingest replaces an id's underscores with spaces, so a space may stand for one.
_IDENTIFIER_PATTERN = re.compile(
    r"""
    (?:ns:|/)?(?:m[./]0|g[./]1)[\w ]+       # Freebase: m.0ktdb
    | 0(?=.*[a-z])[\da-z ]{3,8}             # the local name of a Freebase IRI: 0ktdb
    | (?:\w+:)?[PQ]\d+                      # Wikidata: Q30, wd:Q17738
    | [A-Za-z]{1,3}[-_:]?\d{5,}             # a prefix and a number: tt0111161
    | B0[\dA-Z]{8}                          # an Amazon product: B000FA64PK
    | (?=(?:.*?\d+[A-Za-z-]){2})[\w-]{16,}  # a hash or a UUID
    | [_ ]?:\S+                             # a blank node
    | \w+://.*                              # an IRI
    """,
    re.VERBOSE | re.ASCII,
)
_CODE_PATTERN = re.compile(r"\S*[\d_]\S*")


def is_identifier(name: str) -> bool:
    """Return whether `name` has the form of a public graph's or catalogue's id. A plain number does not."""
    return bool(_IDENTIFIER_PATTERN.fullmatch(name))


def is_opaque_entity_name(name: str) -> bool:
    """Return whether `name` is empty, an identifier, a number or a `List of ...` page of Wikipedia."""
    return not name or name.isdigit() or name.startswith("List of ") or is_identifier(name)


def is_opaque_title(title: str, item_id: str) -> bool:
    """Return whether `title` is an identifier, or is `item_id` and one word with a digit or an underscore.

    An item without a title has its id as the title. But `1917` may be a title, and `Trail Jacket` an id.
    """
    return is_identifier(split_title(title)[0]) or (title == item_id and bool(_CODE_PATTERN.fullmatch(title)))
