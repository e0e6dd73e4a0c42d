"""Putting a benchmark's tables into its docs page."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    """A table with a column for each key. A cell that a row lacks stays empty."""
    if not rows:
        return "Not measured."
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines = [header, ["---"] * len(header), *([str(row.get(name, "")) for name in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish(page: Path, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
    content, found = section.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text(encoding="utf-8"))
    if found != 1:
        raise LookupError(f"{page} needs one <!-- {name} --> section.")
    page.write_text(content, encoding="utf-8")


def hardware(device: str = "cpu") -> str:
    import torch

    gpu = f" and {torch.cuda.get_device_name(device)}" if device.startswith("cuda") else ""
    return f"{os.cpu_count()} {platform.machine()} CPU cores{gpu}, PyTorch {torch.__version__}"
