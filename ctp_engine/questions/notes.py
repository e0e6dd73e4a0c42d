"""Sentences that say why an answer is not supported."""

import numpy as np
from jaxtyping import Bool

from ctp_engine.ensemble.ensemble import Ensemble

_MAX_NAMED = 3  # features that get a sentence of their own


def time_note(ensemble: Ensemble) -> str:
    unit, scale = ensemble.space.schema.time_unit, ensemble.space.time_scale
    return (
        f"The cohort does not cover this time: it followed patients for up to {ensemble.horizon:.4g} after their first "
        f"visit, and saw them between {scale.first:.4g} and {scale.last:.4g} ({unit})."
    )


def state_notes(ensemble: Ensemble, out_of_support: Bool[np.ndarray, " feature"]) -> tuple[str, ...]:
    """A sentence for each feature that left the cohort's support, the furthest upstream first."""
    space, columns, notes = ensemble.space, ensemble.space.schema.columns, []
    features = sorted(np.flatnonzero(out_of_support), key=lambda feature: ensemble.reachable[:, feature].sum())
    for feature in features[:_MAX_NAMED]:
        parents = [space.nodes[node] for node in np.flatnonzero(ensemble.adjacency[:, feature])]
        labels = [columns[name].label for name in parents if name in columns]
        together = f" together with such values of {', '.join(labels)}" if labels else ""
        label = space.feature_columns[feature].label
        notes.append(f"Hardly any patient in the cohort had such a value of {label}{together}.")
    if len(features) > _MAX_NAMED:
        notes.append(f"The same holds for {len(features) - _MAX_NAMED} more of the features.")
    return tuple(notes)
