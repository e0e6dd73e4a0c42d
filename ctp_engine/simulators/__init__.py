"""Cohorts whose true graph and true treatment effects are known."""
