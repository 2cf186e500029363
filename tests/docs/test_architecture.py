"""Tests that docs/architecture.md matches the source tree."""

from tests.docs.pages import REPOSITORY_ROOT, find_inline_tokens


def test_paths_in_architecture_page_exist():
    code_spans = [span.content for span in find_inline_tokens(REPOSITORY_ROOT / "docs/architecture.md", "code_inline")]
    paths = [text for text in code_spans if "/" in text and " " not in text]
    assert len(paths) > 20
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
