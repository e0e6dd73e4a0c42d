"""Causal graphs as files, and how two graphs differ."""
