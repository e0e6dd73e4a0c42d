"""A fitted DSW ensemble and the questions that it answers."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.cohort.windows import Windows
from ctp_engine.dsw.card import EffectCard
from ctp_engine.dsw.encoding import DecisionEncoding
from ctp_engine.dsw.estimand import Estimand
from ctp_engine.dsw.network import WINDOW, DSWNetwork, NetworkOutput
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.summary import describe_confounding, describe_failed_checks, describe_findings
from ctp_engine.dsw.support import outside_cohort
from ctp_engine.dsw.tensors import DecisionTensors
from ctp_engine.evaluation.cautions import fit_cautions
from ctp_engine.fitted import FittedModel
from ctp_engine.store.folder import ModelKind

_VISITS_AT_ONCE = 8000


@dataclass(frozen=True, eq=False, repr=False)
class EffectModel(FittedModel):
    """What `fit_effects` returns. `card` holds the cohort's size, the validation and the checks."""

    kind: ClassVar[ModelKind] = "dsw"

    encoding: DecisionEncoding
    network: DSWNetwork
    card: EffectCard

    def __repr__(self) -> str:
        treatment, outcome, horizon = vars(self.estimand).values()
        return f"EffectModel({treatment=}, {outcome=}, {horizon=}, members={self.members})"

    @property
    def schema(self) -> Schema:
        return self.encoding.schema

    @property
    def estimand(self) -> Estimand:
        return self.encoding.estimand

    @property
    def members(self) -> int:
        return self.network.members

    @property
    def device(self) -> torch.device:
        return self.network.embed.device

    @property
    def cautions(self) -> tuple[str, ...]:
        return fit_cautions(self.card["settings"], self.card["validation"])

    @property
    def time_span(self) -> tuple[float, float]:
        first, last, _ = self.card["cohort"].get("times", (-np.inf, np.inf, 0))  # format 1 did not record them
        return first, last

    @property
    def failed_checks(self) -> tuple[str, ...]:
        """A sentence for each check of overlap or balance that fails."""
        return tuple(describe_failed_checks(self.card))

    @property
    def findings(self) -> tuple[str, ...]:
        """The average effect, the overlap and the error on unseen patients, as sentences."""
        return tuple(describe_findings(self.card, self.encoding.outcome.column))

    @property
    def confounding(self) -> str:
        """How strong unmeasured confounding would have to be to explain the average effect; empty without one."""
        return describe_confounding(self.card, self.encoding.outcome.column)

    def estimate(self, patients: Cohort) -> pd.DataFrame:
        """A row per patient, for the decision at their last visit. The treatment recorded at that visit is not read.

        `effect` is `treated` minus `untreated`, and `min` and `max` are its envelope over the members. `supported` is
        false without overlap, without any measurement, with a likely unit error, or at values or a time that the
        cohort did not show. `attrs["notes"]` lists what looks wrong in the table.
        """
        patients, tensors = self._encode(patients)
        found = torch.zeros(len(patients.patients), 5, dtype=torch.float64, device=self.device)
        for windows, rows, output in self._latest_windows(tensors):
            propensity, untreated, treated = tensors.predicted(output, rows)[:, -1].unbind(-1)
            summary = [untreated.mean(0), treated.mean(0), *(treated - untreated).aminmax(dim=0), propensity.mean(0)]
            found[torch.as_tensor(windows.patient, device=self.device)] = torch.stack(summary, 1)
        frame = pd.DataFrame(found.cpu().numpy(), columns=["untreated", "treated", "min", "max", "propensity"])
        frame.insert(0, "patient", patients.patients)
        frame.insert(3, "effect", frame["treated"] - frame["untreated"])

        notes, suspect = self.schema.review(patients)
        measured = ~np.isnan(self.schema.numbers(patients, self.schema.features)).all(1)
        readable = np.logical_or.reduceat(measured, patients.starts[:-1]) & ~suspect.any(1)
        reasons, is_outside = outside_cohort(patients, self.encoding.columns, self.card["cohort"])
        frame["supported"] = readable & ~is_outside & self.overlaps(frame["propensity"].to_numpy())
        frame.attrs["notes"] = (*notes, *reasons)
        return frame

    def overlaps(self, propensity: Any) -> Any:
        """Whether the cohort has both treated and untreated visits at this propensity (a number or an array)."""
        checks = self.card["checks"]
        low, high = checks["overlap"]["limits"]
        return (propensity >= low) & (propensity <= high) & (checks["average_effect"] is not None)

    def attention(self, patients: Cohort) -> pd.DataFrame:
        """`patient`, `time` and `attention`: the mean weight of each visit in the decision at the patient's last."""
        patients, tensors = self._encode(patients)
        weights = torch.zeros(len(patients.times), device=self.device)
        for _, rows, output in self._latest_windows(tensors):
            weights[rows[0]] = output.attention.mean(0)
        return patients.visits[["patient", "time"]].assign(attention=weights.cpu().numpy().astype(np.float64))

    def _encode(self, patients: Cohort) -> tuple[Cohort, DecisionTensors]:
        patients = require_cohort(patients).in_unit(self.schema.time_unit)
        return patients, self.encoding.tensors(patients, self.device)

    def _latest_windows(self, tensors: DecisionTensors) -> Iterator[tuple[Windows, Tensor, NetworkOutput]]:
        """Batches of equally long histories, so that the last row of each is its patient's last visit."""
        for group in Windows.latest(tensors.starts, WINDOW).by_length(1):
            for part in np.array_split(np.arange(len(group)), -(-len(group) * group.longest // _VISITS_AT_ONCE)):
                rows = group[part].rows(self.device)[0].expand(self.members, -1, -1)
                yield group[part], rows, tensors.run(self.network, rows)

    def _to(self, device: torch.device, is_auto: bool) -> Self:
        return replace(self, network=copy.deepcopy(self.network).to(device))

    def _contents(self) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
        return {"encoding": self.encoding.to_json(), "card": self.card}, self.network.state_dict()

    @classmethod
    def _restore(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor], version: int) -> Self:
        encoding, card = DecisionEncoding.from_json(description["encoding"]), description["card"]
        network = DSWNetwork(card["members"], *encoding.sizes, EffectSettings(**card["settings"]["network"]))
        network.load_state_dict(tensors)
        return cls(encoding, network.requires_grad_(False), card)
