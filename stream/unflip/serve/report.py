"""The dashboard as one self-contained HTML file."""

import re
from pathlib import Path

from unflip.report.findings import verdict_on_log
from unflip.runtime.snapshot import Snapshot
from unflip.serve import assets, review, views
from unflip_records.errors import RunError

_MOST_ROWS = 2000  # of a download, which lies within the file
LINKED_FILE = re.compile(
    r'<(?:script src|link rel="stylesheet" href)="static/(.+?)">(?:</script>)?'
)


def write_report(path: str | Path, snapshot: Snapshot, *, with_contents: bool = True) -> None:
    """Write the page with its style, scripts, figures and downloads inside."""
    figures = _figures(snapshot, with_contents)
    page = LINKED_FILE.sub(lambda link: _inline(link[1], figures), _read(assets.PAGE))
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise RunError(f"{path}: cannot write the report: {error.strerror}.") from error


def _inline(name: str, figures: str) -> str:
    if name == "live.js":
        return f"<script>showReport({figures});</script>"
    source = _read(assets.plotly_script() if name == "plotly.js" else assets.STATIC / name)
    tag = "style" if name.endswith(".css") else "script"
    return f"<{tag}>\n{source}</{tag}>"


def _figures(snapshot: Snapshot, with_contents: bool) -> str:
    summary = views.summary_of(snapshot, with_contents=with_contents)
    figures = {
        "status": views.page_status(snapshot, with_contents=with_contents, is_live=False),
        "verdict": views.verdict(verdict_on_log(summary)),
        "points": snapshot.history,
        "downloads": {
            name: review.download(name, snapshot, with_contents=with_contents, most=_MOST_ROWS)
            for name in review.DOWNLOADS
        },
    }
    # Or a label named </script> would end the element.
    return views.to_json(figures).replace("<", "\\u003c")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
