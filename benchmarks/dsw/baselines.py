"""The paper's baselines, from existing libraries where there is one, and a linear model per arm."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from econml.dml import CausalForestDML
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from stochtree import BARTModel

from benchmarks.dsw.representation import representation
from benchmarks.dsw.task import Answer, Array, Task

_PENALTIES = np.logspace(-1, 4, 11)
_NEIGHBOURS = 50


def _one_model(task: Task, fit: Callable[[Array, Array], Callable[[Array], Array]]) -> Answer:
    """The treatment as one more covariate."""
    predict = fit(np.column_stack([task.covariates, task.given]), task.outcome)
    untreated, treated = (predict(np.column_stack([task.asked, np.full(len(task.asked), arm)])) for arm in (0, 1))
    return untreated, treated - untreated


def _model_per_arm(task: Task, model: Any, view: Callable[[Array], Array] = np.asarray) -> Answer:
    untreated, treated = (
        model.fit(view(task.covariates[task.given == arm]), task.outcome[task.given == arm]).predict(view(task.asked))
        for arm in (0, 1)
    )
    return untreated, treated - untreated


def linear(task: Task) -> Answer:
    return _one_model(task, lambda x, y: LinearRegression().fit(x, y).predict)


def random_forest(task: Task) -> Answer:
    forest = RandomForestRegressor(100, min_samples_leaf=10, max_features=0.33, max_samples=0.5, random_state=task.seed)
    return _one_model(task, lambda x, y: forest.fit(x, y).predict)


def propensity_matching(task: Task) -> Answer:
    propensity = _propensity().fit(task.covariates, task.given)
    return _model_per_arm(task, KNeighborsRegressor(_NEIGHBOURS), lambda x: propensity.decision_function(x)[:, None])


def causal_forest(task: Task) -> Answer:
    forest = CausalForestDML(
        model_y=RidgeCV(_PENALTIES),
        model_t=_propensity(),
        discrete_treatment=True,
        min_samples_leaf=20,
        max_features=0.33,
        n_jobs=1,
        random_state=task.seed,
    )
    forest.fit(task.outcome, task.given, X=task.covariates, groups=task.patient)
    return np.full(len(task.asked), np.nan), forest.effect(task.asked)


def bart(task: Task) -> Answer:
    def fit(x: Array, y: Array) -> Callable[[Array], Array]:
        model, general = BARTModel(), {"random_seed": task.seed, "num_threads": 1}
        sizes = {"num_gfr": 2, "num_burnin": 100, "num_mcmc": 200}
        model.sample(x, y, **sizes, general_params=general, mean_forest_params={"num_trees": 50})
        return partial(model.predict, type="mean", terms="y_hat")

    return _one_model(task, fit)


def _propensity() -> Any:
    return LogisticRegression(C=0.1, max_iter=500)


BASELINES: dict[str, Callable[[Task], Answer]] = {
    "Linear regression": linear,
    "Ridge regression per arm": partial(_model_per_arm, model=RidgeCV(_PENALTIES)),
    "Random forest": random_forest,
    "Nearest-neighbour matching": partial(_model_per_arm, model=KNeighborsRegressor(_NEIGHBOURS)),
    "Propensity matching": propensity_matching,
    "Causal forest": causal_forest,
    "BART": bart,
    "TARNet": representation,
    "BNN": partial(representation, distance="linear", two_heads=False),
    "CFR (MMD)": partial(representation, distance="mmd"),
    "CFR (Wasserstein)": partial(representation, distance="wasserstein"),
}
