"""HTML removal from descriptions, reviews and messages."""

import pytest

from graphstore.text.markup import strip_description_markup, strip_markup


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<style>b {margin: 0}</style><p>Keeps warm.</p><script>if (a<b) count()</script>", "Keeps warm."),
        ('<SCRIPT async src="a.js">show("<p>x</p>")</SCRIPT>Light<!-- draft -->', "Light"),
        ("<ul><li>Red</li><li>Blue</li></ul>Use <code>x</code>", "Red Blue Use x"),
        ("<p>I loved <Alien> and <A Quiet Place></p>", "I loved <Alien> and <A Quiet Place>"),
        ("I loved <Alien>,\nand 1 < 2", "I loved <Alien>,\nand 1 < 2"),
        ("<b>R&D; &lt;b&gt; &amp;amp;</b>", "R&D; <b> &amp;"),
        ("One<br>two<BR />three&nbsp;four", "One two three four"),
        ('<figure><iframe src="a"></iframe></figure>Warm<o:p></o:p>', "Warm"),
        ("<p>Boils <b>fast</b>, in H<sub>2</sub>O</p>", "Boils fast, in H2O"),
        ("<p>Unclosed <![x <b", "Unclosed <![x <b"),
    ],
)
def test_markup_is_removed_and_text_is_kept(text, expected):
    assert strip_markup(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "&lt;p&gt;Keeps warm.&lt;/p&gt;",
        '[vc_row][vc_column width="1/2"]Keeps warm.[/vc_column][/vc_row]',
        r"<p>Keeps</p>\n<p>warm.</p>",
        "<!DOCTYPE html><html><head><title>Page</title></head><body>Keeps warm.</body></html>",
    ],
)
def test_export_markup_is_removed_from_description(text):
    assert strip_description_markup(text) == "Keeps warm."
