"""Rendering the explorer as one HTML file that contains its data, its scripts and BokehJS, and requests nothing."""

import html
import json
import string
from importlib.resources import files

from bokeh.resources import Resources

from pgoptics.model.serialization import encode_infinity
from pgoptics.visualization.explorer.bundler import bundle_modules
from pgoptics.visualization.explorer.payload import ExplorerPayload

_ENTRY_MODULE = "main.js"


def render_page(payload: ExplorerPayload) -> str:
    """Return the page's HTML."""
    view = payload["view"]
    payload_json = json.dumps(encode_infinity(payload), allow_nan=False)
    return string.Template(read_static_file("explorer.html")).substitute(
        title=html.escape(view["title"]),
        run_summary=html.escape(view["run_summary"]),
        downsampling_notice=html.escape(view["downsampling_notice"], quote=False),
        stylesheet=read_static_file("explorer.css"),
        bokeh_script="\n".join(Resources("inline", components=["bokeh"], log_level="warn").js_raw),
        payload=payload_json.replace("<", "\\u003c"),  # so that a user's text cannot close the script element
        explorer_script=bundle_modules(_ENTRY_MODULE, read_static_file),
    )


def read_static_file(name: str) -> str:
    """Return the text of a file in the `static` directory."""
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")
