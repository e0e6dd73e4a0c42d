"""A model's question in words."""

from dataclasses import dataclass
from typing import Self

from ctp_engine import Column, EffectModel
from ctp_engine.cohort import NO_YES

from .. import wording
from ..scenario import answer_text

UNTRUSTED = "We cannot tell whether that is the drug's doing, because the model's checks fail."


@dataclass(frozen=True)
class EffectPhrases:
    drug: Column
    outcome: Column
    horizon: int  # in visits
    ahead: float  # the time that so many visits usually take
    time_unit: str

    @classmethod
    def of(cls, model: EffectModel) -> Self:
        question, schema = model.estimand, model.schema
        ahead = question.horizon * model.card["cohort"]["usual_gap"]
        drug, outcome = schema.columns[question.treatment], schema.columns[question.outcome]
        return cls(drug, outcome, question.horizon, ahead, schema.time_unit)

    @property
    def subject(self) -> str:
        return answer_text.subject(self.outcome)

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
        return answer_text.change_title(self.outcome)

    def signed(self, *effects: float) -> list[str]:
        """Effects in the shown unit, all with the decimals that the first needs."""
        decimals, factor = wording.digits(self.outcome, effects[0]), self.outcome.factor
        return [wording.number(effect * factor, decimals, signed=True) for effect in effects]

    def with_unit(self, size: str) -> str:
        return f"{size} {answer_text.change_unit(self.outcome)}".rstrip()
