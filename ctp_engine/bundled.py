"""Loading a model by folder or by name, and the demo patients that come with the bundled ones."""

import json
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ctp_engine
from ctp_engine.errors import InputError
from ctp_engine.folder import MANIFEST, Kind, damaged, read_manifest, read_tensors

if TYPE_CHECKING:
    import torch

    from ctp_engine.cohort.cohort import Cohort
    from ctp_engine.simulators.simulation import Simulation

_PACKAGE = Path(__file__).parent
# The folder that holds dashboard/ and models/: inside the package in a wheel, beside it in a clone.
HOME = _PACKAGE / "_home" if (_PACKAGE / "_home").is_dir() else _PACKAGE.parent
MODELS = HOME / "models"
DEMO_PATIENTS = "demo_patients.csv"
DEMO_RECIPE = "demo.json"
_CLASSES = {"ctp": "Model", "dsw": "EffectModel"}


def bundled_names(kind: Kind | None = None) -> tuple[str, ...]:
    """The pretrained models that come with CTP, in alphabetical order."""
    folders = sorted(path.parent for path in MODELS.glob(f"[!.]*/{MANIFEST}"))
    return tuple(folder.name for folder in folders if kind is None or read_manifest(folder).kind == kind)


def locate(name_or_path: str | os.PathLike[str]) -> Path:
    """The folder meant by a path or a bundled name. A user's own model wins over a bundled one of the same name."""
    path = Path(name_or_path).expanduser()
    if not os.path.isfile(path / MANIFEST) and str(name_or_path) in bundled_names():
        return MODELS / str(name_or_path)
    if os.path.isfile(path):
        raise InputError(
            f"'{name_or_path}' is a file, and a model is a folder. Give the folder, or unpack the archive."
        )
    if not os.path.isdir(path):
        raise InputError(
            f"There is no model called '{name_or_path}'. Give a folder written by `ctp fit`, "
            f"or a bundled name: {', '.join(bundled_names())}."
        )
    return path


def load(name_or_path: str | os.PathLike[str], device: "str | torch.device" = "auto") -> Any:
    """A saved or bundled model: a `Model`, or an `EffectModel` if it came from `fit_effects`."""
    folder = locate(name_or_path)
    manifest = read_manifest(folder)

    from ctp_engine.device import choose_device

    chosen, tensors = choose_device(device), read_tensors(folder, manifest)
    model_class = getattr(ctp_engine, _CLASSES[manifest.kind])
    try:
        return model_class.restore(manifest.description, tensors, chosen)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(folder, "its contents do not form a model that this version of CTP knows") from error


def demo_patients(name: str) -> "Cohort":
    """The patients that come with a bundled model. It was not fitted on them."""
    from ctp_engine.cohort.reading import read_cohort

    roles = _demo_recipe(name)["read"]
    return read_cohort(MODELS / name / DEMO_PATIENTS, **roles)


@cache
def demo_truth(name: str) -> "Simulation | None":
    """The simulation that a bundled model's demo patients came from; None if they are real. No model ever sees it."""
    from ctp_engine.simulators.catalogue import simulate

    arguments = _demo_recipe(name).get("simulation")
    return simulate(**arguments) if arguments else None


def _demo_recipe(name: str) -> dict[str, Any]:
    """`read` holds the arguments that read the demo patients; `simulation`, if present, those that drew them."""
    if name not in bundled_names():
        raise InputError(f"There is no bundled model called '{name}'. Choose from: {', '.join(bundled_names())}.")
    recipe: dict[str, Any] = json.loads((MODELS / name / DEMO_RECIPE).read_bytes())
    return recipe
