"""Fitting a CTP model. `fit.py` lists the stages."""
