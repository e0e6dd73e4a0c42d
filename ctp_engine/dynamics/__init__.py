"""The state-space model: a masked neural ODE, its noise and likelihoods, the solver, and the state estimators."""
