"""The pretrained models that come with CTP, and finding a model by its folder or its name."""

import os
import zipfile
from pathlib import Path

from ctp_engine.errors import InputError
from ctp_engine.store.archive import Archive
from ctp_engine.store.folder import MANIFEST, ModelKind, Stored, read_manifest

_PACKAGE = Path(__file__).parent.parent
# The folder that holds dashboard/ and models/: inside the package in a wheel, beside it in a clone.
HOME = _PACKAGE / "_home" if (_PACKAGE / "_home").is_dir() else _PACKAGE.parent
MODELS = HOME / "models"
DEFAULT_MODEL = "alzheimer"

ModelSource = str | os.PathLike[str] | bytes  # a folder, a bundled name, or a zip file or its bytes


def bundled_names(kind: ModelKind | None = None) -> tuple[str, ...]:
    """The pretrained models that come with CTP, with the default one first and the others in alphabetical order."""
    folders = sorted(path.parent for path in MODELS.glob(f"[!.]*/{MANIFEST}"))
    folders.sort(key=lambda folder: folder.name != DEFAULT_MODEL)
    return tuple(folder.name for folder in folders if kind is None or read_manifest(folder).kind == kind)


def bundled_folder(name: str) -> Path:
    """Where a bundled model lies, even if the user has a folder of the same name."""
    if name not in bundled_names():
        raise InputError(f"There is no bundled model called '{name}'. Choose from: {', '.join(bundled_names())}.")
    return MODELS / name


def locate_model(name_or_path: str | os.PathLike[str]) -> Path:
    """The folder or zip file meant by a path or a bundled name. A user's own model wins over a bundled one."""
    path = Path(name_or_path).expanduser()
    if not os.path.isfile(path / MANIFEST) and str(name_or_path) in bundled_names():
        return MODELS / str(name_or_path)
    if os.path.isfile(path) and not zipfile.is_zipfile(path):
        raise InputError(f"'{name_or_path}' is a file, and a model is a folder. Give the folder, or a zip file of it.")
    if not os.path.exists(path):
        raise InputError(
            f"There is no model called '{name_or_path}'. Give a folder written by `ctp fit`, "
            f"or a bundled name: {', '.join(bundled_names())}."
        )
    return path


def stored_model(source: ModelSource) -> Stored:
    if isinstance(source, bytes):
        return Archive(source)
    return Archive(path) if (path := locate_model(source)).is_file() else path


def bundled_name(name_or_path: str | os.PathLike[str]) -> str | None:
    """The name of the bundled model that is meant; None for a user's own."""
    folder = locate_model(name_or_path).resolve()
    return folder.name if folder.parent == MODELS.resolve() else None
