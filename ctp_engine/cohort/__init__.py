"""Tables become a `Cohort`; columns get their kinds and scales."""
