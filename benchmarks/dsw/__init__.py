"""Deep Sequential Weighting against the baselines of its paper, on simulated and on real intensive care."""
