"""A model on disk: a folder with `model.json` and `weights.safetensors`. Nothing in it is executed when read."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from safetensors import SafetensorError

from ctp_engine.errors import InputError
from ctp_engine.store.archive import Archive

if TYPE_CHECKING:
    from torch import Tensor

ModelKind = Literal["ctp", "dsw"]
FORMAT = "ctp-model"
FORMAT_VERSION = 2
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
_STAGING = ".ctp-saving"
_ATTEMPTS = 5

Stored = Path | Archive


@dataclass(frozen=True)
class Manifest:
    """What `model.json` holds."""

    kind: ModelKind
    description: dict[str, Any]
    weights_sha256: str
    version: int


def check_destination(path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Refuse a place where a model cannot be saved. Cheap, so callers can ask before a long fit."""
    folder = Path(path).expanduser()
    try:
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not existing.is_dir():
            raise InputError(f"'{existing}' is a file, so no model can be saved as '{path}'. Choose another name.")
        if not os.access(existing, os.W_OK):
            raise InputError(f"'{existing}' is not writable, so no model can be saved there. Choose another place.")
        if existing is not folder or all(_is_litter(each) for each in folder.iterdir()):
            return
        if not _holds_model(folder):
            raise InputError(f"'{path}' already exists and is not a model folder. Choose another name.")
    except OSError as error:
        raise InputError(f"No model can be saved as '{path}': {error.strerror}. Choose another place.") from error
    if not overwrite:
        raise InputError(
            f"'{path}' already holds a model. Choose another name, or replace it with overwrite=True (--overwrite)."
        )


def model_files(kind: ModelKind, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> dict[str, bytes]:
    """The contents of a model's two files, by their names."""
    from safetensors.torch import save

    # Cloned because safetensors refuses tensors that share memory.
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "weights_sha256": _sha256(weights),
        "description_sha256": _fingerprint(description),
        "description": description,
    }
    return {WEIGHTS: weights, MANIFEST: json.dumps(manifest, indent=1).encode() + b"\n"}


def write_folder(
    path: str | os.PathLike[str],
    kind: ModelKind,
    description: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    overwrite: bool = False,
) -> None:
    """Save a model. Wherever the save is interrupted, `path` holds what it held before or the whole new model.

    Overwriting replaces the model's two files and leaves any others in the folder alone. Savers into one parent folder
    take turns, so each may remove what a killed one left there.
    """
    from filelock import FileLock

    files, folder = model_files(kind, description, tensors), Path(path).expanduser().resolve()
    turn = _sha256(os.fsencode(folder.parent) + os.fsencode(os.path.expanduser("~")))[:16]
    try:
        with FileLock(Path(tempfile.gettempdir()) / f"ctp-saving-{turn}.lock"):
            for litter in (folder / _STAGING, folder.parent / _STAGING):
                shutil.rmtree(litter, ignore_errors=True)
            check_destination(path, overwrite)
            _put_in_place(folder, files)
    except OSError as error:
        raise InputError(
            f"The model could not be saved as '{path}': {error.strerror or error}. "
            "Free some space or choose another place."
        ) from error


def _put_in_place(folder: Path, files: Mapping[str, bytes]) -> None:
    staging = (folder if folder.exists() else folder.parent) / _STAGING
    try:
        staging.mkdir(parents=True)
        for name, content in files.items():
            _write_durably(staging / name, content)
        if not folder.exists():
            os.replace(staging, folder)
            return
        # No portable call swaps two folders. The new weights wait under a name that only the new manifest
        # points to, so replacing the manifest is the one step that changes which model the folder holds.
        waiting = _waiting_weights(folder, _sha256(files[WEIGHTS]))
        os.replace(staging / WEIGHTS, waiting)
        os.replace(staging / MANIFEST, folder / MANIFEST)
        os.replace(waiting, folder / WEIGHTS)
        for abandoned in folder.glob(_waiting_weights(folder, "?" * 12).name):
            abandoned.unlink()
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read_model(folder: Stored) -> tuple[Manifest, dict[str, Tensor]]:
    """Both files, even while another process replaces them."""
    for _ in range(_ATTEMPTS):
        with suppress(InputError):
            return (manifest := read_manifest(folder)), read_tensors(folder, manifest)
    return (manifest := read_manifest(folder)), read_tensors(folder, manifest)


def read_manifest(folder: Stored) -> Manifest:
    """The checked contents of `model.json`. Does not import PyTorch."""
    try:
        stored = json.loads(_read(folder, MANIFEST))
    except FileNotFoundError:
        raise InputError(
            f"'{folder}' is not a model folder: it has no {MANIFEST}. Give a folder written by `ctp fit` or `save`."
        ) from None
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read as JSON") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise damaged(folder, f"{MANIFEST} does not describe a CTP model")
    if stored.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"The model in '{folder}' has format version {stored.get('format_version')!r}, and this CTP reads up to "
            f"{FORMAT_VERSION}. Open it with the CTP that saved it, or fit it again."
        )
    try:
        manifest = Manifest(
            stored["kind"], stored["description"], str(stored["weights_sha256"]), stored["format_version"]
        )
        intact = (
            manifest.kind in get_args(ModelKind) and _fingerprint(manifest.description) == stored["description_sha256"]
        )
    except KeyError, ValueError:
        intact = False
    if not intact:
        raise damaged(folder, f"{MANIFEST} has changed since it was saved")
    return manifest


def read_tensors(folder: Stored, manifest: Manifest) -> dict[str, Tensor]:
    """The weights that belong to `manifest`, on the CPU."""
    from safetensors.torch import load

    try:
        try:
            weights = _read(folder, _waiting_weights(Path(), manifest.weights_sha256).name)
        except FileNotFoundError:
            weights = _read(folder, WEIGHTS)
        if _sha256(weights) != manifest.weights_sha256:
            raise damaged(folder, f"{WEIGHTS} is cut short, altered or from another model")
        return load(weights)
    except (OSError, SafetensorError) as error:
        raise damaged(folder, f"{WEIGHTS} is missing or unreadable") from error


def damaged(folder: Stored, cause: str) -> InputError:
    return InputError(
        f"The model folder '{folder}' is damaged: {cause}. Copy it again from its source, or fit it anew."
    )


def _read(folder: Stored, name: str) -> bytes:
    return folder.read(name) if isinstance(folder, Archive) else (folder / name).read_bytes()


def _holds_model(folder: Path) -> bool:
    """Whether CTP wrote this folder, even if it has since been damaged. Other programs also write a `model.json`."""
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(100)


def _is_litter(path: Path) -> bool:
    return path.name == _STAGING or path.match(_waiting_weights(Path(), "?" * 12).name)


def _waiting_weights(folder: Path, checksum: str) -> Path:
    return folder / f"weights.{checksum[:12]}.safetensors"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _fingerprint(description: Mapping[str, Any]) -> str:
    """A checksum of the content alone, so that changed line endings or indentation do no harm."""
    return _sha256(json.dumps(description, allow_nan=False).encode())


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
