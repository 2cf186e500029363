"""Rendering of a node's hyperedges as a self-contained HTML file."""

import base64
import hashlib
import html
import json
from dataclasses import asdict, dataclass
from importlib.resources import files
from string import Template

from graphstore.explore.node_view import NodeView


def _read_static_files(*names: str) -> str:
    return "".join((files("tailgraph") / "static" / name).read_text(encoding="utf-8") for name in names)


def _compute_csp_hash(text: str) -> str:
    """Return the Content-Security-Policy source that allows an inline script or style with the content `text`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@dataclass(frozen=True, repr=False)
class HyperedgeDrawing:
    """An interactive drawing of the hyperedges in `view`. A notebook displays it in a sandboxed iframe."""

    view: NodeView

    def html(self) -> str:
        """Return the HTML document, with its styles, scripts and data inline."""
        style = _read_static_files("theme.css", "hyperedges.css", "drawing.css")
        script = _read_static_files("elements.js", "hyperedges.js", "drawing.js")
        policy = (
            "default-src 'none'; img-src data:; "
            f"style-src {_compute_csp_hash(style)}; script-src {_compute_csp_hash(script)}"
        )
        return Template(_read_static_files("drawing.html")).substitute(
            policy=policy,
            title=html.escape(self.view.name),
            style=style,
            script=script,
            data=json.dumps(asdict(self.view)).replace("<", "\\u003c"),  # a name may contain "</script>"
        )

    def _repr_html_(self) -> str:
        attributes = 'title="Hyperedges" sandbox="allow-scripts" width="100%" height="720" style="border: 0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html())}"></iframe>'
