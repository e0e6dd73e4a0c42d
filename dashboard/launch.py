"""Start the dashboard's server: what `ctp app` runs."""

import tomllib
from pathlib import Path

import ctp_engine as ctp

from . import device, privacy, warming

FOLDER = Path(__file__).resolve().parent


def launch(
    port: int | None = None,
    browser: bool = True,
    device_name: str = "auto",
    demo: str | None = None,
    title: str = "",
    model: ctp.Model | ctp.EffectModel | None = None,
    patients: ctp.Cohort | None = None,
) -> None:
    """Serve until interrupted. The pages open on the bundled `demo`, or on `model`, or else on the default model."""
    from streamlit.web import cli

    device.chosen = device_name
    if demo or model:
        from . import study

        study.launched.append(study.Study(title, model, patients) if model else study.demo_study(str(demo)))
    privacy.keep_local()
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
