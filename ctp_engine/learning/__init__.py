"""Fitting: the objective, graph identification, spreading the ensemble and calibration."""
