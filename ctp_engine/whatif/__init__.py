"""Questions to a fitted model: interventions, forecasts, effects and support."""
