"""A model's question in words."""

from dataclasses import dataclass

from ctp_engine.cohort.column import NO_YES, Column
from ctp_engine.dsw.model import EffectModel

from .. import wording
from ..scenario import verdict


@dataclass(frozen=True)
class Terms:
    drug: Column
    outcome: Column
    horizon: int  # in visits
    ahead: float  # the time that so many visits usually take
    time_unit: str

    @classmethod
    def of(cls, model: EffectModel) -> "Terms":
        question, schema = model.question, model.schema
        ahead = question.horizon * model.encoding.usual_gap
        drug, outcome = schema.columns[question.treatment], schema.columns[question.outcome]
        return cls(drug, outcome, question.horizon, ahead, schema.time_unit)

    @property
    def subject(self) -> str:
        return verdict.subject(self.outcome)

    @property
    def giving(self) -> str:
        """ "Giving Vasopressor", or "Choosing aspirin over placebo" where the arms have names."""
        untreated, treated = self.drug.levels
        return f"Giving {self.drug.label}" if self.drug.levels == NO_YES else f"Choosing {treated} over {untreated}"

    @property
    def when(self) -> str:
        return "at the next visit" if self.horizon == 1 else f"{self.horizon} visits later"

    @property
    def change(self) -> str:
        return verdict.change_title(self.outcome)

    def signed(self, *effects: float) -> list[str]:
        """Effects in the shown unit, all with the decimals that the first needs."""
        decimals, factor = wording.digits(self.outcome, effects[0]), wording.factor(self.outcome)
        return [wording.number(effect * factor, decimals, signed=True) for effect in effects]

    def with_unit(self, size: str) -> str:
        return f"{size} {verdict.change_unit(self.outcome)}".rstrip()
