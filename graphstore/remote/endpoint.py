"""Run paginated SELECT queries against a SPARQL endpoint."""

from collections.abc import Iterator, Sequence
from io import BytesIO

from rdflib import Literal, Variable
from rdflib.query import Result
from rdflib.term import Node

from graphstore.manifest.ntriples_writer import Triple
from graphstore.manifest.source import Source
from graphstore.remote.errors import FetchError, TransientError
from graphstore.remote.http_client import call_with_retries, reject_html_response, send_request

PAGE_ROWS = 10_000
_ACCEPT_HEADER = "application/sparql-results+json, application/sparql-results+xml;q=0.9"
# Without the language, a page that ends between two translations with the same text would lose the second.
_KEY_EXPRESSION = 'CONCAT(STR(?s), " ", STR(?p), " ", STR(?o), " ", IF(isLiteral(?o), LANG(?o), ""))'
# Servers limit the length of a sort key, which an abstract may exceed.
_HASHED_KEY_EXPRESSION = _KEY_EXPRESSION.replace("STR(?o)", "MD5(STR(?o))")

SparqlRow = tuple[Node, ...]


class SparqlEndpoint:
    """A client for the endpoint at a source's `url`."""

    def __init__(self, source: Source, has_cached_copy: bool) -> None:
        self._source, self._has_cached_copy = source, has_cached_copy
        self._max_page_length = 0

    def iter_triples(
        self, pattern: str, page_rows: int = PAGE_ROWS, *, has_long_objects: bool = False
    ) -> Iterator[Triple]:
        """Yield every distinct binding of `?s`, `?p` and `?o` that matches `pattern`, in a deterministic order.

        Each page starts after the previous page's last key, because servers reject a large OFFSET. Servers also
        truncate pages silently, so a page is the last only if it is empty or shorter than an earlier one.
        """
        last_key, page_rows = "", min(page_rows, PAGE_ROWS)
        key = _HASHED_KEY_EXPRESSION if has_long_objects else _KEY_EXPRESSION
        while True:
            key_filter = f"FILTER({key} > {Literal(last_key).n3()})" if last_key else ""
            query = f"SELECT DISTINCT ?s ?p ?o ?key {{ {pattern} {key_filter} BIND({key} AS ?key) }}"
            page = self.run_select(["s", "p", "o", "key"], f"{query} ORDER BY ?key LIMIT {page_rows}")
            yield from ((s, p, o) for s, p, o, _ in page)
            if not page or len(page) < min(self._max_page_length, page_rows):
                return
            if str(page[-1][-1]) == last_key:
                raise FetchError("the endpoint returned the same result page twice")
            last_key, self._max_page_length = str(page[-1][-1]), max(self._max_page_length, len(page))

    def run_select(self, variables: Sequence[str], query: str) -> list[SparqlRow]:
        """Run `query` with retries, and return the values of `variables` in each result row."""
        return call_with_retries(self._source, lambda: self._send_query(variables, query), self._has_cached_copy)

    def _send_query(self, variables: Sequence[str], query: str) -> list[SparqlRow]:
        # rdflib's connector is not used: it has no timeout, and hides the status of a failed request.
        with send_request(self._source, {"Accept": _ACCEPT_HEADER}, {"query": query}) as response:
            body, content_type = response.content, response.headers.get("Content-Type", "")
        reject_html_response(body)
        # Virtuoso signals a timeout, after which any row may be missing, with these headers or with status 206. It also
        # sends 206 for a result that reaches its row limit, which is a valid page.
        has_timeout_header = "X-SQL-State" in response.headers or "X-SPARQL-Anytime" in response.headers
        if has_timeout_header or (response.status_code == 206 and "X-SPARQL-MaxRows" not in response.headers):
            raise TransientError("the endpoint timed out and returned a partial result")
        try:
            result = Result.parse(BytesIO(body), format="xml" if "xml" in content_type else "json")
            return [tuple(row[Variable(name)] for name in variables) for row in result.bindings]
        except Exception:  # each rdflib parser raises different exception types
            raise TransientError("the response is not a SPARQL result") from None
