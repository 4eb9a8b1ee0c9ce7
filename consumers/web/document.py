"""Joins the files in page/ into one HTML document: the live page, or with data in it, a report."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

from phasorwatch.stream.events import Kind

# The scripts share one scope, since a page that is opened from disk may not import modules.
_SCRIPTS = ("common", "sources", "charts", "diagram", "heatmap", "areas", "quality", "events", "detail", "main")


def document(report: dict[str, Any] | None = None) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath("page", *name.split("/")).read_text("utf-8")

    own = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    script = f"/*! uPlot\n{read('vendor/uPlot.LICENSE')}*/\n{read('vendor/uPlot.iife.min.js')}\n(() => {{\n{own}}})();"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(read("index.html")).substitute(
        # Only this script may run, and it may reach the daemon alone; a report reaches nothing.
        policy=f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
        + "; connect-src 'self'" * (report is None),
        style=read("vendor/uPlot.min.css") + read("page.css"),
        data=json.dumps({"kinds": list(Kind), "report": report}, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )
