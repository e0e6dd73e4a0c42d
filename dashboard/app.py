"""The script that Streamlit runs on every redraw. `ctp app` runs it under another name, to reach `launch`."""

import sys
from pathlib import Path

# Streamlit puts only this folder on the path. The package's parent goes first, ahead of any other `dashboard`.
HOME = str(Path(__file__).resolve().parent.parent)
if HOME not in sys.path:
    sys.path.insert(0, HOME)

from dashboard import privacy, warming  # noqa: E402
from dashboard.launch import launch  # noqa: E402

__all__ = ["launch"]

if __name__ == "__main__":
    privacy.keep_local()
    warming.wait()

    from dashboard import shell

    shell.run()
