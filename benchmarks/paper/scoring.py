"""Fit one run and take every figure that any table needs from it. Errors are in training standard deviations."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

import ctp_engine as ctp
from benchmarks.cases import holds_low_and_high
from benchmarks.paper.latent_fit import LatentFit, padded_times
from benchmarks.paper.runs import LATENT, METHODS, Run
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.errors import FitError
from ctp_engine.model import Model
from ctp_engine.questions.interventions import Hold
from ctp_engine.simulators.catalogue import simulate
from ctp_engine.simulators.simulation import Simulation
from ctp_engine.simulators.system import Array
from models.build import pbc_visits

Figures = dict[str, float]

TEST_PATIENTS, QUICK_TEST_PATIENTS = 128, 8
QUICK_PATIENTS, QUICK_MEMBERS = 32, 2
SKILL_PATIENTS = 32
KNOWN_VISITS = 8
EDGE_THRESHOLD = 0.03
NOTABLE = 0.05  # the least effect that counts, in standard deviations
SURE = 0.9  # an edge's support
MEMBER_COUNTS = (2, 4, 8, 16, 32, 64)
# Section 3.1 of the paper: each treatment, and the last time at which it is judged.
TREATMENTS = {
    "hao": (Hold("atrophy", 0, 52), 60),
    "zheng": (Hold("atrophy", 0, 0), 20),
    "mm25": (Hold("x10", 1, 1), 10),
    "mm50": (Hold("x10", 1, 1), 10),
}


def perform(run: Run, folder: Path, effort: float, device: str, deadline: float) -> str:
    """Fit and score one run, unless time is up. A fit that diverges is a result too."""
    if time.time() > deadline:
        return "left for later"
    try:
        figures = score(run, effort, device, folder / run.name)
    except FitError:
        figures = {}
    draft = run.result(folder).with_suffix(".draft")
    draft.write_text(json.dumps(figures, default=float))
    draft.replace(run.result(folder))
    return f"{figures['model']['seconds']:.0f} s" if figures else "diverged"


def score(run: Run, effort: float, device: str, keep: Path) -> dict[str, Figures]:
    """Figures by method: the run's own, and those of the baselines that need no fit. The model is saved as `keep`."""

    def fitted(cohort: Cohort) -> Model | LatentFit:
        if run.method in LATENT:
            return LatentFit.of(run.method, cohort, run.seed, effort)
        options = {"device": device, "effort": effort, "progress": lambda *_: None, "workers": 1, **METHODS[run.method]}
        model: Model = ctp.fit(cohort, run.seed, run.members if effort >= 1 else QUICK_MEMBERS, **options)
        model.save(keep, overwrite=True)
        return model

    began = time.process_time()
    if run.dataset == "pbc":
        visits, read = pbc_visits(events=False)  # which the paper's methods cannot model
        patient_index, ids = pd.factorize(visits["patient"])
        is_test = np.random.default_rng(run.seed).permutation(len(ids))[patient_index] % 3 == 0
        training, test = (ctp.read_cohort(visits[rows], **read) for rows in (~is_test, is_test))
        figures = _real(fitted(training), training, test)
    else:
        size, count = (run.patients, TEST_PATIENTS) if effort >= 1 else (QUICK_PATIENTS, QUICK_TEST_PATIENTS)
        cohort = simulate(run.dataset, size, 2 * run.seed, configuration=run.configuration)
        unseen = simulate(run.dataset, count, 2 * run.seed + 1, configuration=run.configuration)
        figures = Trial(fitted(cohort.cohort()), cohort, unseen).figures(*TREATMENTS[run.dataset])
    figures["model"]["seconds"] = time.process_time() - began
    return figures


class Trial:
    """A model and unseen patients, of whom it is shown the first visits. Arrays are [patient, time, feature]."""

    def __init__(self, model: Model | LatentFit, training: Simulation, unseen: Simulation) -> None:
        self.model, self.training, self.unseen = model, training, unseen
        self.features = list(model.schema.features)
        self.visits = np.unique(training.table["time"])
        self.sd = training.table[self.features].std().to_numpy()
        cohort = unseen.cohort()
        self.history = cohort.take(cohort.times <= self.visits[KNOWN_VISITS - 1])

    def figures(self, hold: Hold, until: float) -> dict[str, Figures]:
        interval = self.visits[1] - self.visits[0]
        times = np.arange(self.visits[0], max(until, self.visits[-1]) + interval / 2, interval)
        untreated, treated = self._truth(times), self._truth(times, [hold])
        forecast, with_hold = (self._course(self.history, times, do) for do in ([], [hold]))
        during = (times >= hold.start) & (times <= until)
        held = during[:, None] & (np.array(self.features) == hold.feature)
        far = during & (times > (times[during][0] + until) / 2)

        def errors(guess: Array, under_treatment: Array | None = None) -> Figures:
            under_treatment = np.where(held, float(hold.value), guess) if under_treatment is None else under_treatment
            plain, acted = (((a - b) / self.sd) ** 2 for a, b in ((guess, untreated), (under_treatment, treated)))
            return {
                "reconstruct": plain[:, :KNOWN_VISITS].mean(),
                "predict": plain[:, KNOWN_VISITS : len(self.visits)].mean(),
                "full": acted[:, times <= until].mean(),
                "near": acted[:, (times <= until) & ~far].mean(),
                "far": acted[:, far].mean(),
            }

        own = errors(forecast, with_hold) | self._effect_figures()
        if isinstance(self.model, LatentFit):
            votes, voted = (
                self.model.votes(self.history.select(self.history.patients[:SKILL_PATIENTS]), self.visits),
                False,
            )
        else:
            votes, voted = self.model.votes, self.model.card["settings"]["identify"]
            answer = self.model.sweep(self.history, times, [[hold]], curves=True).treated[0]
            judged = np.broadcast_to(during[:, None] & ~held, treated.shape)
            curves = (np.reshape(np.asarray(answer.curves), (-1, *treated.shape)) / self.sd)[:, judged]
            own |= inclusion(curves, (treated / self.sd)[judged])
            own["supported"] = answer.supported.reshape(treated.shape)[judged].mean()
        own |= graph_figures(votes, set(self.unseen.graph.edges), self.features, voted)
        mean = self.training.table.groupby("time")[self.features].mean().reindex(times).ffill().to_numpy()
        seen = self.history.visits.set_index(["patient", "time"])[self.features]
        last = seen.reindex(pd.MultiIndex.from_product([self.history.patients, times])).groupby(level=0).ffill()
        carried = last.to_numpy().reshape(treated.shape)
        return {
            "model": own,
            "No effect": {name: errors(forecast)[name] for name in ("full", "near", "far")} | {"skill": 0.0},
            "Last value": errors(np.where(np.isnan(carried), mean, carried)),
            "Population mean": errors(mean),
        }

    def _truth(self, times: Array, do: Sequence[Hold] = (), count: int | None = None) -> Array:
        course = self.unseen.course(times.tolist(), do, self.history.patients[:count])
        return course[self.features].to_numpy().reshape(-1, len(times), len(self.features))

    def _course(self, history: Cohort, times: Array, do: Sequence[Hold]) -> Array:
        if isinstance(self.model, LatentFit):
            return self.model.course(history, times, do)
        return self.model.predict(history, times, do).mean.reshape(-1, len(times), len(self.features))

    def _effect_figures(self) -> Figures:
        """Of holds that start at the last known visit."""
        holds, times = holds_low_and_high(self.training, self.visits[KNOWN_VISITS - 1]), self.visits[KNOWN_VISITS:]
        patients = self.history.select(self.history.patients[:SKILL_PATIENTS])
        untreated = self._truth(times, count=SKILL_PATIENTS)
        true = np.array([self._truth(times, [hold], SKILL_PATIENTS) - untreated for hold in holds]) / self.sd
        is_judged = np.broadcast_to(
            (np.array([[hold.feature] for hold in holds]) != self.features)[:, None, None], true.shape
        )
        if isinstance(self.model, LatentFit):
            usual, *held = (self._course(patients, self.visits, do) for do in ([], *([hold] for hold in holds)))
            found = (np.array(held) - usual)[:, :, KNOWN_VISITS:] / self.sd
            return {"skill": effect_skill(found[is_judged], true[is_judged])}
        effects = self.model.sweep(patients, times, [[hold] for hold in holds]).effects
        found, low, high = (
            (np.reshape([getattr(each, part) for each in effects], true.shape) / self.sd)[is_judged]
            for part in ("mean", "min", "max")
        )
        return {"skill": effect_skill(found, true[is_judged])} | band_figures(found, low, high, true[is_judged])


def effect_skill(found: Array, true: Array) -> float:
    return float(1 - ((found - true) ** 2).sum() / (true**2).sum())


def band_figures(found: Array, low: Array, high: Array, true: Array) -> Figures:
    """The interval score of a 90% band is its width plus 20 times any miss."""
    miss = np.maximum(low - true, true - high).clip(min=0)
    is_sure = ((low > 0) | (high < 0)) & (np.abs(found) > NOTABLE)
    is_wrong = true * np.sign(found) < 1e-3
    return {
        "band_skill": 1 - (high - low + 20 * miss).sum() / (20 * np.abs(true)).sum(),
        "effect_inclusion": (miss == 0)[np.abs(true) > NOTABLE].mean(),
        "sure": is_sure.mean(),
        "sure_but_wrong": (is_sure & is_wrong).sum() / max(int(is_sure.sum()), 1),
    }


def inclusion(curves: Array, truth: Array) -> Figures:
    """The share of true values inside the envelope of so many members, and its width, over random choices of them."""
    random, figures = np.random.default_rng(0), {}
    for count in (count for count in MEMBER_COUNTS if count <= len(curves)):
        choices = (curves[random.permutation(len(curves))[:count]] for _ in range(20))
        low, high = np.array([(chosen.min(0), chosen.max(0)) for chosen in choices]).swapaxes(0, 1)
        figures[f"inclusion_{count}"] = ((low <= truth) & (truth <= high)).mean()
        figures[f"width_{count}"] = (high - low).mean()
    return figures


def graph_figures(
    votes: pd.DataFrame, true_edges: set[tuple[str, str]], features: Sequence[str], voted: bool
) -> Figures:
    """Over the ordered pairs of features. Every method gives each feature a self-loop, and each has one in truth."""
    pairs = votes[votes["cause"].isin(features) & votes["effect"].isin(features)]
    true = [edge in true_edges for edge in zip(pairs["cause"], pairs["effect"], strict=True)]
    # Where voters chose the edges, the graph stands as it is simulated. Elsewhere weak edges are cut here.
    found = (pairs["kept"] & (voted | (pairs["strength"] >= EDGE_THRESHOLD))).tolist()
    ranks = (pairs["support"] + pairs["strength"].rank(pct=True) / 1000).tolist()
    is_false = ~np.array(true)[pairs["support"] >= SURE]
    figures = {"sure_edges": len(is_false), "sure_false_share": is_false.sum() / max(len(is_false), 1)}
    for suffix, loops in (("", 0), ("_loops", len(features))):
        is_edge, guess = true + [True] * loops, found + [True] * loops
        figures[f"accuracy{suffix}"] = accuracy_score(is_edge, guess)
        figures[f"f1{suffix}"] = f1_score(is_edge, guess)
        figures[f"auc{suffix}"] = roc_auc_score(is_edge, ranks + [2.0] * loops)
    return figures


def _real(model: Model | LatentFit, training: Cohort, test: Cohort) -> dict[str, Figures]:
    """The model is shown the earlier half of each unseen patient's visits."""
    features = list(model.schema.features)
    yes_no = np.array([model.schema.columns[name].kind == "yes_no" for name in features])
    known = test.visit_number < (np.diff(test.starts)[test.patient_index] + 1) // 2
    times = dict(zip(test.patients, np.split(test.times, test.starts[1:-1]), strict=True))
    actual, usual = test.visits[features], training.visits[features]
    last = actual.where(pd.Series(known), axis=0).groupby(test.patient_index).ffill().fillna(usual.mean())

    def errors(guess: Array) -> Figures:
        figures = {}
        for part, rows in (("reconstruct", known), ("predict", ~known)):
            true, found = actual.to_numpy()[rows], guess[rows]
            figures[part] = np.nanmean((((found - true) / usual.std().to_numpy()) ** 2)[:, ~yes_no])
            signs = zip(true.T[yes_no], found.T[yes_no], ~np.isnan(true.T[yes_no]), strict=True)
            figures[f"{part}_auc"] = np.mean([roc_auc_score(sign[seen], chance[seen]) for sign, chance, seen in signs])
        return figures

    if isinstance(model, LatentFit):
        forecast = model.course(test.take(known), padded_times(test))[test.patient_index, test.visit_number]
    else:
        forecast = model.predict(test.take(known), times).mean
    return {
        "model": errors(forecast),
        "Last value": errors(last.to_numpy()),
        "Population mean": errors(np.broadcast_to(usual.mean().to_numpy(), actual.shape)),
    }
