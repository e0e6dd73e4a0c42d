import numpy as np
import pandas as pd

import ctp_engine as ctp


def test_a_link_far_faster_than_the_visits_keeps_both_directions():
    """Each visit shows a new equilibrium of a -> b -> c, which c -> b -> a would give just as well."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 600)) * [[1], [0.5], [0.5]]
    table = pd.DataFrame({"id": np.arange(600) // 6, "time": np.arange(600) % 6, "a": a, "b": a + b, "c": a + b + c})
    model = ctp.fit(ctp.read_cohort(table), effort=0.5)
    support = model.votes.set_index(["cause", "effect"])["support"]
    for cause, effect in ("ab", "ba", "bc", "cb"):
        assert 0 < support[cause, effect] < 0.9
