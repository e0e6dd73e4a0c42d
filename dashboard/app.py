"""The script that Streamlit runs on every redraw."""

import sys
from pathlib import Path

# Streamlit puts only this folder on the path. The package's parent goes first, ahead of any other `dashboard`.
HOME = str(Path(__file__).resolve().parent.parent)
if HOME not in sys.path:
    sys.path.insert(0, HOME)

from dashboard import warming  # noqa: E402

warming.wait()

from dashboard import shell  # noqa: E402

shell.run()
