"""What both kinds of fitted model share: a schema, a card with its cautions, and a folder."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.review import name_patients
from ctp_engine.cohort.schema import Schema
from ctp_engine.device import Device, run_on
from ctp_engine.errors import InputError
from ctp_engine.store.archive import zipped
from ctp_engine.store.bundled import ModelSource, stored_model
from ctp_engine.store.folder import ModelKind, damaged, model_files, read_model, write_folder
from ctp_engine.text import significant

_COMMANDS = {
    "ctp": ("ctp fit", "ctp predict", "Model"),
    "dsw": ("ctp effects fit", "ctp effects estimate", "EffectModel"),
}


class FittedModel(ABC):
    """It holds no patient's rows, and nothing about any question."""

    kind: ClassVar[ModelKind]

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The columns, as the model reads them in every table."""

    @property
    @abstractmethod
    def cautions(self) -> tuple[str, ...]:
        """Reasons to distrust all of this model's answers, such as a low effort. Show them beside each answer."""

    @property
    @abstractmethod
    def time_span(self) -> tuple[float, float]:
        """About the earliest and the latest time of a visit in the cohort."""

    def review(self, patients: Cohort) -> tuple[str, ...]:
        """What looks wrong in a table of new patients."""
        notes, (first, last) = self.schema.review(patients)[0], self.time_span
        is_far = np.maximum(first - patients.first_times, patients.last_times - last) > last - first
        if not is_far.any():
            return notes
        return (
            *notes,
            f"A time of {name_patients(patients, is_far)} lies far from the cohort's {significant(first)} to "
            f"{significant(last)} ({self.schema.time_unit}). Check its unit, and what it counts from.",
        )

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that `load` reads."""
        write_folder(path, self.kind, *self._contents(), overwrite)

    def to_zip(self) -> bytes:
        """That folder as a zip file, which `load` reads too."""
        return zipped(model_files(self.kind, *self._contents()))

    @classmethod
    def load(cls, name_or_path: ModelSource, device: Device = "auto") -> Self:
        """Like `ctp.load`, but a model of the other kind is refused."""
        folder = stored_model(name_or_path)
        manifest, tensors = read_model(folder)
        if manifest.kind != cls.kind:
            made_by, command, name = _COMMANDS[manifest.kind]
            raise InputError(
                f"'{folder if isinstance(name_or_path, bytes) else name_or_path}' is the kind of model that "
                f"`{made_by}` makes. Use it with `{command}`, or in Python as ctp.{name}."
            )
        try:
            model = cls._restore(manifest.description, tensors, manifest.version)
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(folder, "its contents do not form a model that this version of CTP knows") from error
        return model.placed(device)

    def placed(self, device: Device) -> Self:
        """On this device. With "auto" that is the CPU, and a large question goes to a GPU."""
        return run_on(device, lambda chosen: self._to(chosen, device == "auto"))

    @abstractmethod
    def _to(self, device: torch.device, is_auto: bool) -> Self: ...

    @abstractmethod
    def _contents(self) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
        """The folder's description, as JSON, and its tensors."""

    @classmethod
    @abstractmethod
    def _restore(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor], version: int) -> Self:
        """The inverse of `_contents`, for a folder of this format `version`."""
