"""The choices that shape a DSW ensemble and its fit."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ctp_engine.checking import NonNegative, Positive, PositiveCount, Switch, check_dataclass


@dataclass(frozen=True)
class EffectSettings:
    """The defaults are the product; `attention` is switched off only to measure what it adds."""

    width: PositiveCount = 16  # of the embedding, the GRU and the confounder representation
    head_width: PositiveCount = 24
    weighting: Annotated[bool | Literal["auto"], "true, false or 'auto'"] = "auto"
    """Of the outcome's error. True is the paper's inverse probabilities; "auto" lets a pilot fit set their power."""
    attention: Switch = True
    treatment_loss: NonNegative = 1.0  # the paper's gamma: the treatment's cross-entropy, beside the outcome's error
    forecast_loss: NonNegative = 8.0  # the next visit's features, averaged
    weight_decay: NonNegative = 50.0  # shared out over the steps, so a small cohort gets more of it in each
    learning_rate: Positive = 0.015
    batch_visits: PositiveCount = 512  # per member and step
    passes: NonNegative = 20.0  # over the cohort, within the two limits below
    least_steps: PositiveCount = 120
    most_steps: PositiveCount = 500

    def __post_init__(self) -> None:
        check_dataclass(self, "the fit's settings")
