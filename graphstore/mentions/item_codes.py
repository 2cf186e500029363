"""Find the items that a message mentions by a code, such as the SKU `TR-2041`."""

import re
from collections.abc import Iterator, Mapping

# Alphanumeric parts joined by `-`, `_` or `.`, so that `TR-2041-X` is one token and does not match `TR-2041`.
_CODE_TOKEN = re.compile(r"[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)*")
# Ids that are unlikely to occur in prose, unlike `17`, `mug`, `t-shirt`, `MP3` and `1080p`.
_DISTINCTIVE_CODE = re.compile(
    r"(?=.{4})(?=.*[A-Za-z])(?=.*\d.*\d)(?!\d+[a-z]+$).*"  # 4+ characters with a letter and two digits: `b07xj8`
    r"|(?=.{5})(?=.*[A-Z])[A-Z\d]+(?:[-_.][A-Z\d]+)+"  # 5+ characters in several uppercase parts: `TEE-RED`
)


class ItemCodeMatcher[T]:
    """A case-insensitive matcher of the keys of `items_by_code`. It ignores codes that could be a word or a number."""

    def __init__(self, items_by_code: Mapping[str, T]) -> None:
        self._items_by_code = {
            code.lower(): item for code, item in items_by_code.items() if _DISTINCTIVE_CODE.fullmatch(code)
        }

    def find_codes(self, text: str) -> Iterator[tuple[int, int, T]]:
        """Yield the start offset, end offset and item of each code in `text`."""
        for match in _CODE_TOKEN.finditer(text) if self._items_by_code else ():
            if (item := self._items_by_code.get(match[0].lower())) is not None:
                yield match.start(), match.end(), item
