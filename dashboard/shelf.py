"""A browser's saved models, in the user's data folder. Only that user can read them."""

import hashlib
import json
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from ctp_engine import Cohort, EffectModel, InputError, Model, load, read_cohort
from ctp_engine.cohort import in_model_terms
from ctp_engine.tables import to_csv

from . import device

_ENTRY, _PATIENTS = "entry.json", "patients.csv"


@dataclass(frozen=True)
class Entry:
    key: str
    title: str
    kind: str
    saved: float  # seconds since 1970


@dataclass(frozen=True)
class Shelf:
    folder: Path

    @classmethod
    def of(cls, token: str) -> Self:
        """The folder's name does not give the token away."""
        return cls(user_data_path("ctp") / "models" / hashlib.sha256(token.encode()).hexdigest()[:24])

    def entries(self) -> dict[str, Entry]:
        """By key, the newest first."""
        found = []
        for path in self.folder.glob(f"*/{_ENTRY}"):
            with suppress(OSError, ValueError, TypeError):  # one that is damaged must not hide the others
                found.append(Entry(path.parent.name, **json.loads(path.read_bytes())))
        return {entry.key: entry for entry in sorted(found, key=lambda entry: -entry.saved)}

    def add(self, key: str, title: str, model: Model | EffectModel) -> None:
        """Raises `InputError` if it cannot be saved."""
        try:
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.mkdir(0o700, exist_ok=True)
            model.save(self.folder / key, overwrite=True)
            self._describe(Entry(key, title, model.kind, time.time()))
        except OSError as error:
            raise InputError(f"The model could not be saved: {error.strerror}.") from error

    def rename(self, key: str, title: str) -> None:
        self._describe(replace(self.entries()[key], title=title))

    def delete(self, key: str) -> None:
        shutil.rmtree(self.folder / key, ignore_errors=True)

    def open(self, key: str) -> tuple[Model | EffectModel, Cohort | None]:
        model, path = load(self.folder / key, device.chosen), self.folder / key / _PATIENTS
        if not path.exists():
            return model, None
        features = list(model.schema.columns)
        return model, read_cohort(
            path, "patient", "time", features, time_unit=model.schema.time_unit, decimal=".", keep=features
        )

    def has_patients(self, key: str) -> bool:
        return (self.folder / key / _PATIENTS).exists()

    def keep_patients(self, key: str, model: Model | EffectModel, patients: Cohort | None) -> None:
        """Only the model's columns. None removes them."""
        if patients is None:
            (self.folder / key / _PATIENTS).unlink(missing_ok=True)
        else:
            self._write(key, _PATIENTS, to_csv(in_model_terms(model.schema, patients)))

    def _describe(self, entry: Entry) -> None:
        self._write(entry.key, _ENTRY, json.dumps({name: each for name, each in vars(entry).items() if name != "key"}))

    def _write(self, key: str, name: str, text: str) -> None:
        draft = self.folder / key / f"{name}.draft"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.folder / key / name)
