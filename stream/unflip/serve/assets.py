"""Where the dashboard's files are."""

from importlib.resources import files
from pathlib import Path

STATIC = Path(__file__).parent / "static"
PAGE = STATIC / "index.html"


def plotly_script() -> Path:
    """The chart library, as shipped in Plotly's wheel."""
    return Path(str(files("plotly") / "package_data" / "plotly.min.js"))
