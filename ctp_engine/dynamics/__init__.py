"""The masked per-feature networks, the solver, and the two ways to infer a patient's state."""
