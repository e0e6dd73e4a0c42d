"""A level that a feature's course can pass, and when it first does."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from ctp_engine.cohort.column import Column
from ctp_engine.cohort.schema import Schema
from ctp_engine.errors import InputError
from ctp_engine.questions.times import finite_number
from ctp_engine.text import hint, match_name, quoted


@dataclass(frozen=True)
class Level:
    position: int  # among the features
    value: float  # in the table's unit
    sign: int  # 1 if beyond it is above, and -1 if below

    @classmethod
    def of(cls, schema: Schema, feature: str, above: object, below: object) -> Self:
        name = match_name(str(feature), schema.features)
        if name is None:
            raise InputError(
                f"The model has no feature {quoted([feature])} to watch. {hint(str(feature), schema.features)}"
            )
        if (above is None) == (below is None):
            raise InputError(f"Give the level of '{name}' as either `above` or `below`.")
        value = finite_number(below if above is None else above, f"level of '{name}'")
        return cls(schema.features.index(name), value, -1 if above is None else 1)

    def as_outcome(self, feature: Column) -> Column:
        """Having passed it."""
        return Column.of_event(feature.name, f"{feature.label} {'above' if self.sign > 0 else 'below'} {self.value:g}")


def first_passage(
    excess: Float[np.ndarray, "member patient time"],
    times: Float[np.ndarray, "patient time"],
    since: Float[np.ndarray, " patient"],
) -> Float[np.ndarray, "member patient"]:
    """When `excess` is first above 0, from `since` on, which must be among the times. It is linear between them."""
    is_beyond = (excess > 0) & (times >= since[:, None])
    after = is_beyond.argmax(-1)[..., None]
    (before_time, time), (before, beyond) = (
        [np.take_along_axis(each, index, -1)[..., 0] for index in ((after - 1).clip(min=0), after)]
        for each in (np.broadcast_to(times, excess.shape), excess)
    )
    beyond = beyond.clip(min=1e-300)
    interpolated = time - (time - before_time) * beyond / (beyond - before.clip(max=0))
    return np.where(is_beyond.any(-1), np.maximum(interpolated, since), np.inf)
