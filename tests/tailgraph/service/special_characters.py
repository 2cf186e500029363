"""An item id and title with URL, HTML, Cypher and template syntax, which must not be interpreted, and a token."""

SPECIAL_CHARACTER_ID = "a/b?c#d %2F"
SPECIAL_CHARACTER_TITLE = """Zork </script><img src=x onerror="window.ran=1"> '}) DELETE n // $title [b]"""
TOKEN = "a-token-for-the-tests"
