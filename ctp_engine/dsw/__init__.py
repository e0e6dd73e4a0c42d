"""Deep Sequential Weighting: what a recorded yes/no treatment does for one patient, when the sick get it."""
