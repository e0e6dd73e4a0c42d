"""A fitted DSW ensemble and the questions that it answers."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctp_engine.arguments import require_cohort
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.dsw.encoding import Encoding
from ctp_engine.dsw.histories import Histories, Windows
from ctp_engine.dsw.network import Network, Reading
from ctp_engine.dsw.question import Question
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.folder import write_folder

_VISITS_AT_ONCE = 8000


@dataclass(frozen=True, eq=False, repr=False)
class EffectModel:
    """What `fit_effects` returns. `card` holds the cohort's size, the validation and the checks."""

    encoding: Encoding
    network: Network
    card: dict[str, Any]

    def __repr__(self) -> str:
        treatment, outcome, horizon = vars(self.question).values()
        return f"EffectModel({treatment=}, {outcome=}, {horizon=}, members={self.members})"

    @property
    def schema(self) -> Schema:
        return self.encoding.schema

    @property
    def question(self) -> Question:
        return self.encoding.question

    @property
    def members(self) -> int:
        return self.network.members

    @property
    def device(self) -> torch.device:
        return self.network.embed.device

    def estimate(self, patients: Cohort) -> pd.DataFrame:
        """A row per patient, for the decision at their last visit. The treatment recorded at that visit is not read.

        `effect` is `treated` minus `untreated`, and `min` and `max` are its envelope over the members. `supported` is
        false without overlap, without any measurement, or with a likely unit error. `attrs["notes"]` lists what
        looks wrong in the table.
        """
        patients, histories = self._read(patients)
        found = torch.zeros(len(patients.patients), 5, dtype=torch.float64, device=self.device)
        for windows, rows, reading in self._latest(histories):
            propensity, untreated, treated = histories.predicted(reading, rows)[:, -1].unbind(-1)
            summary = [untreated.mean(0), treated.mean(0), *(treated - untreated).aminmax(dim=0), propensity.mean(0)]
            found[torch.as_tensor(windows.patient, device=self.device)] = torch.stack(summary, 1)
        frame = pd.DataFrame(found.cpu().numpy(), columns=["untreated", "treated", "min", "max", "propensity"])
        frame.insert(0, "patient", patients.patients)
        frame.insert(3, "effect", frame["treated"] - frame["untreated"])

        notes, suspect = self.schema.review(patients)
        measured = ~np.isnan(self.schema.numbers(patients, self.schema.features)).all(1)
        readable = np.logical_or.reduceat(measured, patients.starts[:-1]) & ~suspect.any(1)
        frame["supported"] = readable & self.overlaps(frame["propensity"].to_numpy())
        frame.attrs["notes"] = notes
        return frame

    def overlaps(self, propensity: Any) -> Any:
        """Whether the cohort has both treated and untreated visits at this propensity (a number or an array)."""
        checks = self.card["checks"]
        low, high = checks["overlap"]["limits"]
        return (propensity >= low) & (propensity <= high) & (checks["average_effect"] is not None)

    def attention(self, patients: Cohort) -> pd.DataFrame:
        """`patient`, `time` and `attention`: the mean weight of each visit in the decision at the patient's last."""
        patients, histories = self._read(patients)
        weights = torch.zeros(len(patients.times), device=self.device)
        for _, rows, reading in self._latest(histories):
            weights[rows[0]] = reading.attention.mean(0)
        return patients.visits[["patient", "time"]].assign(attention=weights.cpu().numpy().astype(np.float64))

    def _read(self, patients: Cohort) -> tuple[Cohort, Histories]:
        patients = require_cohort(patients).in_unit(self.schema.time_unit)
        return patients, self.encoding.histories(patients, self.device)

    def _latest(self, histories: Histories) -> Iterator[tuple[Windows, Tensor, Reading]]:
        """Batches of equally long histories, so that the last row of each is its patient's last visit."""
        for group in Windows.latest(histories.starts).by_length(1):
            for part in np.array_split(np.arange(len(group)), -(-len(group) * group.longest // _VISITS_AT_ONCE)):
                rows = group[part].rows(self.device)[0].expand(self.members, -1, -1)
                yield group[part], rows, histories.read(self.network, rows)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that `load` reads. It holds no patient's rows."""
        description = {"encoding": self.encoding.to_json(), "card": self.card}
        write_folder(path, "dsw", description, self.network.state_dict(), overwrite)

    @classmethod
    def restore(
        cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor], device: torch.device
    ) -> "EffectModel":
        encoding, card = Encoding.from_json(description["encoding"]), description["card"]
        network = Network(card["members"], *encoding.sizes, EffectSettings(**card["settings"]["network"]))
        network.load_state_dict(tensors)
        return cls(encoding, network.requires_grad_(False).to(device), card)
