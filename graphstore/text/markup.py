"""Convert the HTML in descriptions, reviews and messages to plain text."""

import gc
import html
import re

_INLINE_TAG_NAMES = "a|b|code|del|em|font|i|ins|s|small|span|strike|strong|sub|sup|u|wbr"
_TAG_NAMES = (
    f"{_INLINE_TAG_NAMES}|article|aside|blockquote|body|br|button|caption|center|col|colgroup|dd|div|dl|dt|figcaption"
    "|figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|label|li|link|main|meta|nav|noscript|o:p|ol|p"
    "|path|picture|pre|script|section|source|style|svg|table|tbody|td|template|tfoot|th|thead|tr|ul|video"
)
# Matches ` async src="a.js"`. Other attributes need a value, so that `<A Quiet Place>` is not an `a` tag.
_ATTRIBUTES = r"(?:\s+(?:async|defer|scoped|controls|autoplay|hidden|itemscope|nowrap))*(?:\s+[\w-]+=[^<>]*)?"
# Matches `<p>`, `</b>`, `<br/>` and the start of a comment. Other text in angle brackets, such as `<Alien>`, is kept.
_KNOWN_TAG = re.compile(rf"</?(?:{_TAG_NAMES}){_ATTRIBUTES}\s*/?>|<!--|<!doctype ", re.IGNORECASE)
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE_TAG_NAMES}){_ATTRIBUTES}\s*>", re.IGNORECASE)  # separates no words
_HIDDEN_ELEMENT = re.compile(r"<(title|noscript)>[^<]*</\1>", re.IGNORECASE)
_SHORTCODE = re.compile(r"\[/?(?:vc|et_pb|fusion|ux)_[^\[\]]*\]")  # of WordPress's page builders
_LITERAL_ANGLE_BRACKET = re.compile(rf"(?!{_KNOWN_TAG.pattern})<", re.IGNORECASE)  # the `<` of `1 < 2`
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)  # `<br>` or `<BR />`
_ENTITY = re.compile(r"&#?\w+;|\xa0")  # `&amp;`, `&#39;` or a non-breaking space


def html_to_text(text: str) -> str:
    """Remove known tags, comments, scripts and styles from `text`, decode its entities and collapse its whitespace."""
    text = _INLINE_TAG.sub("", _LINE_BREAK.sub(" ", text))  # the only tags of most reviews, which then need no parser
    if _KNOWN_TAG.search(text):
        from bs4 import BeautifulSoup

        # With `&` escaped, `html.unescape` decodes all entities, so the result is the same with and without tags.
        escaped_text = _LITERAL_ANGLE_BRACKET.sub("&lt;", text.replace("&", "&amp;"))
        text = BeautifulSoup(escaped_text, "html.parser").get_text(" ")
        gc.collect(0)  # each tree is a reference cycle, and ingest disables automatic collection
    return " ".join(html.unescape(text).split())


def strip_markup(text: str) -> str:
    """Apply `html_to_text` if `text` has a known tag or an entity. Other text keeps its line breaks."""
    return html_to_text(text) if _KNOWN_TAG.search(text) or _ENTITY.search(text) else text


def strip_description_markup(text: str) -> str:
    """Apply `strip_markup` to a product description, which a shop may export escaped or with shortcodes."""
    if text.startswith("&lt;"):
        text = html.unescape(text)
    text = _HIDDEN_ELEMENT.sub("<br>", _SHORTCODE.sub("<br>", text))
    return strip_markup(text.replace("\\n", " ") if _KNOWN_TAG.search(text) else text)
