"""The dashboard as one self-contained HTML file."""

import re
from pathlib import Path

from unflip.runtime.snapshot import Snapshot
from unflip.serve import assets, views
from unflip_records.errors import RunError

LINKED_FILE = re.compile(
    r'<(?:script src|link rel="stylesheet" href)="static/(.+?)">(?:</script>)?'
)


def write_report(path: str | Path, snapshot: Snapshot) -> None:
    """Write the page with its style, scripts and figures inside. Charts run over events."""
    page = LINKED_FILE.sub(lambda link: _inline(link[1], snapshot), _read(assets.PAGE))
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise RunError(f"{path}: cannot write the report: {error.strerror}.") from error


def _inline(name: str, snapshot: Snapshot) -> str:
    if name == "live.js":
        return f"<script>showReport({_figures(snapshot)});</script>"
    source = _read(assets.plotly_script() if name == "plotly.js" else assets.STATIC / name)
    tag = "style" if name.endswith(".css") else "script"
    return f"<{tag}>\n{source}</{tag}>"


def _figures(snapshot: Snapshot) -> str:
    figures = views.to_json({"status": views.page_status(snapshot), "points": snapshot.history})
    return figures.replace("<", "\\u003c")  # or a label named </script> would end the element


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
