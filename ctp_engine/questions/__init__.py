"""Forecasts and effects under interventions.

One what-if passes through these modules in turn:

    answering       checks the question, and assembles the `Answer`
    times, plan     the times asked for and the interventions' `pieces`, as arrays
    chunks          groups of patients that fit in memory
    strategies      when each member passes the levels that interventions wait for, by solving:
    forecast        the members' trajectories for one chunk, from:
      untreated       the posterior of the past, and the solution of the ODE from the last visit on
      treated         the deviation from that course under the interventions
      extrapolation   where either course leaves the cohort's support
    risks           the events' cumulative incidence along those trajectories
    summaries       means, envelopes and prediction intervals over the members
"""
