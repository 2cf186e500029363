"""RDF predicates with a special meaning, from `predicates.toml`: types, labels, item text, dates and metadata."""

import re
import tomllib
from collections.abc import Collection
from importlib.resources import files

from graphstore.readers.triples.terms import get_local_name

_RULES = tomllib.loads((files("graphstore.readers.triples") / "predicates.toml").read_text(encoding="utf-8"))
_NAMESPACES: dict[str, str] = _RULES["namespaces"]


def _expand_name(name: str) -> str:
    prefix, _, local_name = name.partition(":")
    return _NAMESPACES[prefix] + local_name


def _load_iris(*list_names: str) -> tuple[str, ...]:
    return tuple(_expand_name(name) for list_name in list_names for name in _RULES[list_name])


RDFS_LABEL, SCHEMA_ABOUT = _expand_name("rdfs:label"), _expand_name("schema:about")
TYPE_PREDICATES = _load_iris("types")
REDIRECT_PREDICATES = _load_iris("redirects")
SAME_AS_PREDICATES = _load_iris("same_as")
LABEL_PREDICATES = _load_iris("labels", "alternative_labels")
ALTERNATIVE_LABEL_PREDICATES = _load_iris("alternative_labels")
DESCRIPTION_PREDICATES = _load_iris("descriptions")
CATEGORY_PREDICATES = _load_iris("categories")
MAINTENANCE_CATEGORY_PATTERN = re.compile("|".join(_RULES["maintenance_categories"]), re.IGNORECASE)
NON_FACT_PREDICATES = frozenset(
    _load_iris("types", "redirects", "same_as", "labels", "alternative_labels", "descriptions", "metadata")
)
NON_FACT_PATTERN = re.compile(_RULES["metadata_pattern"])
DATE_PREDICATE_PATTERN = re.compile(_RULES["date_pattern"], re.IGNORECASE)
FALLBACK_LANGUAGES: tuple[str, ...] = tuple(_RULES["fallback_languages"])

WIKIDATA_ENTITY_PREFIX, WIKIDATA_CLAIM_PREFIX = _NAMESPACES["wd"], _NAMESPACES["wdt"]
WIKIDATA_ITEM_PREFIX: str = _RULES["wikidata"]["item_prefix"]
SITELINK_PREDICATES = tuple(map(_expand_name, _RULES["wikidata"]["sitelink_predicates"]))
SITELINK_PATTERN: str = _RULES["wikidata"]["sitelink_pattern"]
PREDICATE_NODE_PREFIX = "predicate:"  # with a numbered predicate, the node whose label is that predicate's name

_IRI_BY_PREFIXED_NAME = {
    name: _expand_name(name)
    for list_name in ("labels", "alternative_labels", "same_as", "descriptions", "metadata")
    for name in _RULES[list_name]
}
_WIKIDATA_ID_PREFIXES: list[str] = _RULES["wikidata"]["id_prefixes"]
_WIKIDATA_ID_PATTERN = re.compile(rf"(?:{'|'.join(map(re.escape, _WIKIDATA_ID_PREFIXES))})(Q\d+)")


def expand_predicate(name: str) -> str:
    """Return the IRI of a listed predicate with a prefix, such as `owl:sameAs`, and any other unchanged."""
    return _IRI_BY_PREFIXED_NAME.get(name, name)


def list_wikidata_spellings(name: str) -> list[str]:
    """Return `name` and its other spellings if it identifies a Wikidata item, and otherwise an empty list."""
    match = _WIKIDATA_ID_PATTERN.fullmatch(name)
    return [name, *(prefix + match[1] for prefix in _WIKIDATA_ID_PREFIXES)] if match else []


def is_listed(iri: str, listed_names: Collection[str]) -> bool:
    """Return whether `listed_names`, a source's `predicates`, contain `iri` or its local name."""
    return iri in listed_names or get_local_name(iri) in listed_names


def is_fact_predicate(iri: str, listed_names: Collection[str]) -> bool:
    """Return whether the triples of `iri` are facts in a source whose `predicates` are `listed_names`."""
    is_metadata = iri in NON_FACT_PREDICATES or NON_FACT_PATTERN.match(iri)
    return is_listed(iri, listed_names) or ("*" in listed_names and not is_metadata)


def is_category_predicate(name: str) -> bool:
    """Return whether the IRI or prefixed `name` assigns a category."""
    return name in CATEGORY_PREDICATES or name in _RULES["categories"]


def get_property_node(iri: str) -> str | None:
    """Return the node whose label names the predicate `iri`, or None if the predicate's own name is readable."""
    if iri.startswith(WIKIDATA_CLAIM_PREFIX):
        return WIKIDATA_ENTITY_PREFIX + iri.removeprefix(WIKIDATA_CLAIM_PREFIX)
    return PREDICATE_NODE_PREFIX + iri if iri.isdigit() else None
