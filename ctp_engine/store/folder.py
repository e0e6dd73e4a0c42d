"""A model on disk: a folder with `model.json` and `weights.safetensors`. Nothing in it is executed when read."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from safetensors import SafetensorError

from ctp_engine.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

ModelKind = Literal["ctp", "dsw"]
FORMAT = "ctp-model"
FORMAT_VERSION = 2
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"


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
        if existing is not folder or not any(folder.iterdir()):
            return
        if not _holds_model(folder):
            raise InputError(f"'{path}' already exists and is not a model folder. Choose another name.")
    except OSError as error:
        raise InputError(f"No model can be saved as '{path}': {error.strerror}. Choose another place.") from error
    if not overwrite:
        raise InputError(
            f"'{path}' already holds a model. Choose another name, or replace it with overwrite=True (--overwrite)."
        )


def write_folder(
    path: str | os.PathLike[str],
    kind: ModelKind,
    description: Mapping[str, Any],
    tensors: Mapping[str, "Tensor"],
    overwrite: bool = False,
) -> None:
    """Save a model. Wherever the save is interrupted, `path` holds what it held before or the whole new model.

    Overwriting replaces the model's two files and leaves any others in the folder alone.
    """
    from safetensors.torch import save

    check_destination(path, overwrite)
    # Cloned because safetensors refuses tensors that share memory.
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    checksum = _sha256(weights)
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "weights_sha256": checksum,
        "description_sha256": _fingerprint(description),
        "description": description,
    }
    folder = Path(path).expanduser().resolve()
    exists = folder.exists()
    staging = (folder if exists else folder.parent) / f".saving-{uuid.uuid4().hex}"
    try:
        staging.mkdir(parents=True)
        _write_durably(staging / WEIGHTS, weights)
        _write_durably(staging / MANIFEST, json.dumps(manifest, indent=1).encode() + b"\n")
        if exists:
            # No portable call swaps two folders. The new weights wait under a name that only the new manifest
            # points to, so replacing the manifest is the one step that changes which model the folder holds.
            waiting = _waiting_weights(folder, checksum)
            os.replace(staging / WEIGHTS, waiting)
            os.replace(staging / MANIFEST, folder / MANIFEST)
            os.replace(waiting, folder / WEIGHTS)
            for abandoned in folder.glob(_waiting_weights(folder, "?" * 12).name):
                abandoned.unlink()
        else:
            os.replace(staging, folder)
    except OSError as error:
        raise InputError(
            f"The model could not be saved as '{path}': {error.strerror or error}. "
            "Free some space or choose another place."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read_manifest(folder: Path) -> Manifest:
    """The checked contents of `model.json`. Does not import PyTorch."""
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise InputError(
            f"'{folder}' is not a model folder: it has no {MANIFEST}. Give a folder written by `ctp fit` or `save`."
        ) from None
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
    except (KeyError, ValueError):
        intact = False
    if not intact:
        raise damaged(folder, f"{MANIFEST} has changed since it was saved")
    return manifest


def read_tensors(folder: Path, manifest: Manifest) -> dict[str, "Tensor"]:
    """The weights that belong to `manifest`, on the CPU."""
    from safetensors.torch import load

    try:
        waiting = _waiting_weights(folder, manifest.weights_sha256)
        weights = (waiting if waiting.exists() else folder / WEIGHTS).read_bytes()
        if _sha256(weights) != manifest.weights_sha256:
            raise damaged(folder, f"{WEIGHTS} is cut short, altered or from another model")
        return load(weights)
    except (OSError, SafetensorError) as error:
        raise damaged(folder, f"{WEIGHTS} is missing or unreadable") from error


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(
        f"The model folder '{folder}' is damaged: {cause}. Copy it again from its source, or fit it anew."
    )


def _holds_model(folder: Path) -> bool:
    """Whether CTP wrote this folder, even if it has since been damaged. Other programs also write a `model.json`."""
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(100)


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
