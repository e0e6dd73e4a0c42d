from itertools import pairwise, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from ctp_engine import Hold, InputError, Ramp, Schedule, Shift
from ctp_engine.simulators.catalogue import SYSTEMS, simulate


def hao_equations(x, c, system):
    a, tp, to, n, cog = x
    return [
        c[0] * a * (1 - a / c[1]),
        c[2] * a * (1 - tp / c[3]),
        c[4],
        (c[5] * to + c[6] * tp) * (1 - n / c[7]),
        (c[8] * n + c[9] * (tp + to)) * (1 - cog / c[10]),
    ]


def zheng_equations(x, w, system):
    rates = [w[0, 0] * x[0] + w[0, 1] * x[0] ** 2]
    for k, (cause, own) in enumerate(pairwise(x), 1):
        rates.append(w[k, 0] * own + w[k, 1] * own**2 + w[k, 2] * cause + w[k, 3] * cause**2 + w[k, 4] * cause * own)
    return rates


def kinetic_equations(x, c, system):
    rates = -c[0] * x
    for i in range(len(x)):
        if parents := [int(cause[1:]) for cause, effect in system.edges if int(effect[1:]) == i]:
            rates[i] += c[1, i] * np.mean([x[j] / (c[2, j] + x[j]) for j in parents])
    return rates


def solved(rates, state, begin, end):
    return solve_ivp(rates, (begin, end), state, method="DOP853", rtol=1e-9, atol=1e-12, dense_output=True).sol


def own_rates(simulation, dose=0.0):
    constants = simulation.population.constants[:1]
    return lambda t, x: simulation.system.rates(x[None], constants, np.array([dose]))[0]


@pytest.mark.parametrize(
    ("name", "equations"),
    [("hao", hao_equations), ("alzheimer", hao_equations), ("zheng", zheng_equations), ("mm25", kinetic_equations)],
)
def test_visits_agree_with_scipy_on_the_papers_equations(name, equations):
    simulation = simulate(name, 2, noise=0, missing=0)
    system, population = simulation.system, simulation.population
    visits = simulation.table[simulation.table["patient"] == population.ids[1]]
    rates = lambda t, x: equations(x, population.constants[1], system)  # noqa: E731
    expected = solved(rates, population.initial[1], system.start, visits["time"].max())(visits["time"])
    visible = [not marker.hidden for marker in system.markers]
    np.testing.assert_allclose(visits[simulation.features].T, expected[visible], rtol=2e-5, atol=1e-9)


@pytest.mark.parametrize("kind", ["hold", "shift", "schedule"])
def test_an_intervention_agrees_with_scipy_before_during_and_after(kind):
    simulation = simulate("alzheimer", 1)
    rates = own_rates(simulation)
    untreated = solved(rates, simulation.population.initial[0], 0, 9)
    action, tau, end = {
        "hold": (Hold("tau", 20, 1.23, 4.56), lambda t: 20, 4.56),
        "shift": (Shift("tau", 15, {"P1": 1.23}, 4.56), lambda t: untreated(t)[1] + 15, 4.56),
        "schedule": (Schedule("tau", [1.23, 3.01], [50, 10]), lambda t: np.interp(t, [1.23, 3.01], [50, 10]), 9),
    }[kind]
    forced = lambda t, x: np.array([x[0], tau(t), *x[2:]])  # noqa: E731
    during = solved(lambda t, x: rates(t, forced(t, x)), untreated(1.23), 1.23, end)
    after = solved(rates, forced(end, during(end)), end, 9.5)
    expected = [after(9), untreated(1), forced(1.23, during(1.23)), forced(4, during(4))]
    found = simulation.course([9, 1, 1.23, 4], [action])
    np.testing.assert_allclose(found[simulation.features], np.delete(expected, 2, 1), rtol=1e-6)


def test_a_drug_acts_from_each_visit_to_the_next_and_can_be_set():
    simulation = simulate("mixed-drug", 30, noise=0, missing=0)
    changes = simulation.table.groupby("patient")["drug"].diff().groupby(simulation.table["patient"])
    patient = ((changes.max() > 0) & (changes.min() < 0)).idxmax()
    row = simulation.population.ids.index(patient)
    one = type(simulation)(simulation.system, simulation.study, simulation.population.take([row]), simulation.table)
    visits = simulation.table[simulation.table["patient"] == patient]
    state = initial = one.population.initial[0]
    for (begin, end), dose in zip(pairwise(visits["time"]), visits["drug"], strict=False):
        state = solved(own_rates(one, dose), state, begin, end)(end)
    np.testing.assert_allclose(visits.iloc[-1][one.features[:-1]].astype(float), state[:-2], rtol=1e-5)
    found = one.course([3], [Hold("drug", 2, 0)])[one.features]
    np.testing.assert_allclose(found.iloc[0], solved(own_rates(one, 2), initial, 0, 3)(3)[:-1], rtol=1e-5)


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_true_graph_is_exactly_what_the_equations_use(name):
    simulation = simulate(name, 99, visits=2, follow_up=0.5)
    system, constants = simulation.system, simulation.population.constants
    state, names = simulation.population.initial + 0.1, [marker.name for marker in system.markers]
    nudged = state * (1 + 0.01 * np.eye(len(names)))[:, None]
    moved = np.abs(system.rates(nudged, constants, np.zeros(99)) - system.rates(state, constants, np.zeros(99)))
    used = {(names[a], names[b]) for a, b in np.argwhere(moved.max(1) > 1e-10) if a != b}
    direct = nx.DiGraph(used)
    for stage in (name for name in names if name.startswith("delay") and name[-1].isdigit()):  # a delay is one link
        direct.add_edges_from(product(list(direct.pred[stage]), list(direct.succ[stage])))
        direct.remove_node(stage)
    assert set(direct.edges) == {(a, b) for a, b in system.edges if {a, b} <= set(names)}
    assert nx.is_directed_acyclic_graph(simulation.graph)
    assert set(simulation.graph) == {
        "hidden",
        *simulation.table.columns[2:],
        *simulation.settings.get("events", ()),
    } - {"end", "status"}


@pytest.mark.parametrize(
    ("name", "features", "span"), [("hao", 4, 14), ("zheng", 4, 28), ("mm25", 20, 3.5), ("mm50", 45, 3.5)]
)
def test_the_papers_cohorts_have_its_design(name, features, span):
    simulation = simulate(name, 100)
    assert simulation.table.shape == (1500, features + 2)
    assert np.ptp(simulation.table["time"]) == span
    assert simulation.table[simulation.features].isna().mean(axis=None) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("configuration", "initial", "constants"), [(1, 0, 0.2), (2, 0.2, 0), (3, 0.2, 0.2)])
def test_each_configuration_varies_what_the_paper_says(configuration, initial, constants):
    population = simulate("hao", 300, configuration=configuration, follow_up=1).population
    assert np.ptp(population.initial[:, 0]) / 41.57 == pytest.approx(initial, abs=0.01)
    assert np.ptp(population.constants[:, 0]) / 0.1612 == pytest.approx(constants, abs=0.01)


def test_the_adni_shaped_table_has_that_shape():
    simulation = simulate("adni-shaped")
    assert len(simulation.table) / 275 == pytest.approx(3.7, abs=0.15)
    levels = simulation.table[simulation.features].nunique()
    assert ((levels > 2).sum(), (levels == 2).sum()) == (23, 65)


def test_a_seed_fixes_the_cohort_and_another_gives_other_patients():
    first, again, other = (simulate("alzheimer", 20, seed).table for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not set(first["patient"]) & set(other["patient"])
    assert not first.duplicated(["patient", "time"]).any()


def test_noise_has_the_size_asked_for():
    exact, noisy = (simulate("hao", 100, noise=noise, follow_up=1).table["tau"] for noise in (0, 0.02))
    assert np.log(noisy / exact).std() == pytest.approx(0.02, rel=0.1)


def test_a_patients_course_does_not_depend_on_the_others_asked():
    simulation = simulate("alzheimer", 3)
    together = simulation.course({"P3": [2.0], "P1": [7.77, 0.31]})
    assert together["patient"].tolist() == ["P3", "P1", "P1"]
    np.testing.assert_allclose(together.iloc[2, 1:].tolist(), simulation.course([0.31]).iloc[0, 1:].tolist(), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "flu"}, "Choose from"),
        ({"name": "hao", "patients": 0}, "'patients' is 0"),
        ({"name": "hao", "noise": float("nan")}, "'noise' is nan"),
        ({"name": "hao", "labs": 5}, "no option 'labs'"),
        ({"name": "mm50", "patients": 10**6}, "Ask for at most"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate(**options)


@pytest.mark.parametrize("feature", ["lab01", "drug"])
def test_a_ramp_is_the_schedule_from_each_patients_true_value(feature):
    simulation = simulate("mixed-drug", 4, labs=3)
    ramped = simulation.course([9.5, 11], [Ramp(feature, 2.0, 9.0, 10.0)])
    starts = (
        simulation.table.groupby("patient").last() if feature == "drug" else simulation.course([9]).set_index("patient")
    )
    for patient, first in starts[feature].items():
        scheduled = simulation.course([9.5, 11], [Schedule(feature, [9, 10], [first, 2.0])], [patient])
        np.testing.assert_allclose(
            ramped[ramped["patient"] == patient][simulation.features], scheduled[simulation.features]
        )
