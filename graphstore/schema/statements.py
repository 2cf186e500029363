"""Split and validate user-written Cypher, taking account of strings, comments and backticks."""

import re
from collections.abc import Mapping

from graphstore.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
_LEXEME_PATTERN = re.compile(rf"{_QUOTED}|(?P<comment>//[^\r\n]*|/\*.*?\*/)|\$(?P<parameter>\w+)|.", re.DOTALL)
_TOKEN_PATTERN = re.compile(rf"(?P<quoted>{_QUOTED})|\d+(?:\.\d+)?(?:[eE]-?\d+)?|\w+|[!-~]", re.DOTALL)
_STRING_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'"})

# Even in read-only mode, an engine can access files, the network or other transactions. These patterns validate custom
# kinds and the embedded store's queries, and are matched against the output of `normalize_statement`.
_ALLOWED_START_PATTERN = re.compile(
    r"(?:(?:EXPLAIN|PROFILE|CYPHER \d+|\{) )*(?:MATCH|OPTIONAL|WITH|UNWIND|RETURN|CALL|LET|FILTER|FOR|WHEN|FINISH)\b"
)
_KEYWORD_POSITION = r"(?<![.:$] )(?<!\bAS )\b"  # not a property, label, parameter or column name
_BUILT_IN_NAMESPACE = r"(?:DATE|DATETIME|LOCALDATETIME|LOCALTIME|TIME|DURATION|POINT|VECTOR|COLL|STRING|UUID) \."
_WORD_AFTER_VARIABLE = r"(?:AS|IS|IN|AND|OR|ASC|DESC|ORDER|SKIP|LIMIT|WHERE|MATCH|OPTIONAL|WITH|UNWIND|UNION|RETURN)\b"
_FORBIDDEN_PATTERNS = {
    "LOAD": r"\bLOAD (?:CSV|FROM|WITH HEADERS)\b",
    "a procedure CALL": _KEYWORD_POSITION + r"CALL [\w`]",
    "USE": r"(?:\{|\bUNION|\bALL|\bDISTINCT|\bNEXT|\bTHEN|\bELSE) USE [\w`(]",
    "SHOW or TERMINATE": _KEYWORD_POSITION + rf"(?:SHOW|TERMINATE) (?!{_WORD_AFTER_VARIABLE})\w",
    # A plug-in's function, such as APOC's, can execute Cypher that is passed as a string.
    "a plug-in's function": rf"(?<!\. )\b(?!{_BUILT_IN_NAMESPACE})\w+(?: \. \w+)+ \(|` (?:\. \w+ )*\(",
}


def parse_safe_statements(text: str) -> list[str]:
    """Split `text` at semicolons. Raise InputError if a statement could access anything outside the graph.

    Comments are replaced by spaces, so the engine receives only validated text and its error positions stay correct.
    """
    reject_ascii_escapes(text)
    segments = [""]
    for lexeme in _LEXEME_PATTERN.finditer(text):
        if lexeme[0] == ";":
            segments.append("")
        else:
            segments[-1] += re.sub(r"[^\r\n]", " ", lexeme[0]) if lexeme["comment"] else lexeme[0]
    statements = [statement for statement in segments if normalize_statement(statement)]
    for statement in statements:
        _validate_statement(normalize_statement(statement))
    return statements


def reject_ascii_escapes(text: str) -> None:
    """Raise InputError if `text` escapes an ASCII character. Neo4j decodes these first, so one can close a string."""
    if escape := re.search(r"\\u00[0-7][0-9a-f]", text, re.IGNORECASE):
        raise InputError(
            f"A query may not contain the escape {escape[0]}. Write the character itself, or pass it as a parameter."
        )


def find_parameter_names(text: str) -> set[str]:
    """Return the names of the `$parameters` in `text`, outside strings and comments."""
    return {lexeme["parameter"] for lexeme in _LEXEME_PATTERN.finditer(text) if lexeme["parameter"]}


def find_names(text: str) -> set[str]:
    """Return the keywords and identifiers in `text`, outside strings and comments."""
    code = _LEXEME_PATTERN.sub(lambda lexeme: " " if lexeme["comment"] else lexeme[0], text)
    return {token[0].strip("`") for token in _TOKEN_PATTERN.finditer(code) if token[0][0] not in "'\""}


def inline_parameters(text: str, values: Mapping[str, str | int]) -> str:
    """Return `text` with each `$parameter` replaced by a Cypher literal of its entry in `values`."""

    def format_literal(value: str | int) -> str:
        return f"'{value.translate(_STRING_ESCAPES)}'" if isinstance(value, str) else str(value)

    return _LEXEME_PATTERN.sub(
        lambda lexeme: format_literal(values[lexeme["parameter"]]) if lexeme["parameter"] else lexeme[0], text
    )


def normalize_statement(statement: str) -> str:
    """Return the tokens of `statement` in upper case, joined by spaces. A quoted token becomes its opening quote."""
    tokens = _TOKEN_PATTERN.finditer(statement)
    return " ".join(token[0][0] if token["quoted"] else token[0].upper() for token in tokens)


def _validate_statement(normalized_statement: str) -> None:
    if not _ALLOWED_START_PATTERN.match(normalized_statement):
        raise InputError(
            f"A query may not start with {normalized_statement.split()[0]}. "
            "Start with MATCH, OPTIONAL MATCH, WITH, UNWIND or RETURN."
        )
    for construct, pattern in _FORBIDDEN_PATTERNS.items():
        if re.search(pattern, normalized_statement):
            raise InputError(
                f"A query may not use {construct}, which can access resources outside the graph. "
                "If the word is an identifier, put it in backticks."
            )
