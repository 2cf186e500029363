"""SPARQL graph patterns for the triples that ingest reads, derived from the rules in `predicates`.

In every pattern, `?s`, `?p` and `?o` are the subject, predicate and object to fetch. A pattern may match more than
ingest keeps, but never less. Blank nodes are omitted, because their identifiers are not stable across queries.
"""

from collections.abc import Collection, Iterable

from rdflib import Literal

from graphstore.manifest.ntriples_writer import format_iri
from graphstore.readers.triples import predicates


def format_values(variable: str, iris: Iterable[str]) -> str:
    """Return a clause that binds `variable` to each of `iris`."""
    return f"VALUES ?{variable} {{ {' '.join(map(format_iri, sorted(iris)))} }}"


def format_fact_pattern(listed_names: Collection[str], excluded_iris: Collection[str]) -> str:
    """Return the pattern of the facts of a source whose `predicates` are `listed_names`, except `excluded_iris`."""
    conditions = [f"STRENDS(STR(?p), {Literal(name).n3()})" for name in listed_names if name != "*"]
    if "*" in listed_names:
        iris = ", ".join(map(format_iri, sorted(predicates.NON_FACT_PREDICATES)))
        conditions.append(
            f"(?p NOT IN ({iris}) && !REGEX(STR(?p), {Literal(predicates.NON_FACT_PATTERN.pattern).n3()}))"
        )
    exclusions = "".join(f" FILTER(?p != {format_iri(iri)})" for iri in excluded_iris)
    return f"{NODE_TRIPLE_PATTERN} FILTER({' || '.join(conditions) or 'false'}){exclusions}"


def format_label_pattern(language: str) -> str:
    """Return the pattern of the labels that a dataset in `language` can use."""
    condition = _format_literal_condition(language, *predicates.FALLBACK_LANGUAGES)
    return f"{format_values('p', predicates.LABEL_PREDICATES)} ?s ?p ?o FILTER(isIRI(?s) && {condition})"


def format_item_text_pattern(language: str) -> str:
    """Return the pattern of the descriptions and categories that a dataset in `language` can use."""
    values = format_values("p", [*predicates.DESCRIPTION_PREDICATES, *predicates.CATEGORY_PREDICATES])
    return f"{values} ?s ?p ?o FILTER(isIRI(?s) && (isIRI(?o) || {_format_literal_condition(language)}))"


def _format_literal_condition(*languages: str) -> str:
    """Return the condition that `?o` is a literal in one of `languages`, or without a language tag."""
    conditions = (f'LANGMATCHES(LANG(?o), "{language}")' for language in languages)
    return f'(isLiteral(?o) && (LANG(?o) = "" || {" || ".join(conditions)}))'


NODE_TRIPLE_PATTERN = "?s ?p ?o FILTER(isIRI(?s) && isIRI(?o))"
TYPE_PATTERN = f"{format_values('p', predicates.TYPE_PREDICATES)} {NODE_TRIPLE_PATTERN}"
REDIRECT_PATTERN = (
    f"{format_values('p', [*predicates.REDIRECT_PREDICATES, predicates.SCHEMA_ABOUT])} {NODE_TRIPLE_PATTERN}"
)
SAME_AS_PATTERN = f"{format_values('p', predicates.SAME_AS_PREDICATES)} {NODE_TRIPLE_PATTERN}"
# Most objects of owl:sameAs are in other graphs, and occur in no other triple. Those add nothing.
USED_OBJECT_FILTER = "FILTER(EXISTS { ?o ?p2 ?o2 } || EXISTS { ?s2 ?p2 ?o FILTER(?s2 != ?s) })"
_DATE_REGEX = Literal(f"[/#]({predicates.DATE_PREDICATE_PATTERN.pattern})$").n3()
DATE_PATTERN = f'?s ?p ?o FILTER(isIRI(?s) && isLiteral(?o) && REGEX(STR(?p), {_DATE_REGEX}, "i"))'
