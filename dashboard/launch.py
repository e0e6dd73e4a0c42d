"""Start the dashboard's server: what `ctp app` runs."""

import tomllib
from pathlib import Path
from typing import Any

from . import warming

FOLDER = Path(__file__).resolve().parent


def launch(
    model: str | Path | None = None,
    patients: str | Path | None = None,
    port: int | None = None,
    browser: bool = True,
    **reading: Any,
) -> None:
    """Serve until interrupted. `reading` goes to `read_cohort`. Bad input is refused before anything listens."""
    from streamlit.web import cli

    if model is not None or patients is not None:
        _open(model, patients, reading)
    warming.start()
    cli.main(["run", str(FOLDER / "app.py"), *flags(port, browser)], standalone_mode=False)


def flags(port: int | None, browser: bool) -> list[str]:
    """The settings that keep data on this machine, as flags: those outrank the user's environment variables."""
    settings = tomllib.loads((FOLDER / ".streamlit" / "config.toml").read_text(encoding="utf-8"))
    settings["server"] |= {"headless": not browser} | ({} if port is None else {"port": port})
    return [
        f"--{section}.{name}={str(item).lower()}"
        for section in ("server", "browser", "client")
        for name, value in settings[section].items()
        for item in (value if isinstance(value, list) else [value])
    ]


def _open(model: str | Path | None, patients: str | Path | None, reading: dict[str, Any]) -> None:
    from ctp_engine import bundled, read_cohort
    from ctp_engine.folder import read_manifest

    from . import study

    folder = bundled.locate(model or study.OPENING_MODEL)
    kind = read_manifest(folder).kind
    if patients is None and folder.parent == bundled.MODELS:
        study.launched.append(study.demo_study(folder.name, kind))
        return
    loaded = bundled.load(folder)
    cohort = None if patients is None else read_cohort(patients, **reading).in_unit(loaded.schema.time_unit)
    if cohort is not None:
        loaded.schema.numbers(cohort, loaded.schema.features)  # refuses a table that this model cannot read
    study.launched.append(study.Study(folder.resolve().name, loaded, cohort, kind))
