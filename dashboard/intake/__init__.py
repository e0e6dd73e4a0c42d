"""A visitor's own data: reading an upload, planning and running a fit, and typing visits."""

from pathlib import Path

STYLE = Path(__file__).parent.parent / "assets" / "intake.css"
