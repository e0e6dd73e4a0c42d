"""The choices that shape a DSW ensemble and its fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EffectSettings:
    """The defaults are the product; `weighting` and `attention` are switched off only to measure what they add."""

    width: int = 16  # of the embedding, the GRU and the confounder representation
    head_width: int = 24
    weighting: bool = True
    attention: bool = True
    treatment_loss: float = 1.0  # the paper's gamma: the treatment's cross-entropy, beside the outcome's error
    forecast_loss: float = 8.0  # the next visit's features, averaged
    weight_decay: float = 50.0  # shared out over the steps, so a small cohort gets more of it in each
    learning_rate: float = 0.015
    batch_visits: int = 512  # per member and step
    passes: float = 20.0  # over the cohort, within the two limits below
    least_steps: int = 120
    most_steps: int = 500
