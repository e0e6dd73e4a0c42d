import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ctp_engine as ctp
from ctp_engine.evaluation.metrics import auc
from ctp_engine.evaluation.risk_validation import LandmarkRisks
from models.build import PBC_TABLE

ENTRY = pd.read_csv(PBC_TABLE).groupby("id").first()
TIME, RISK = (ENTRY["futime"] + ENTRY.index / 1000).to_numpy(), (ENTRY["bili"] / (ENTRY["bili"] + 3)).to_numpy()


def figures(time, event, horizon):
    return LandmarkRisks(np.arange(len(time)), time, event, RISK[:, None, None], (horizon,)).figures(0, 0, horizon)


@pytest.mark.parametrize(
    ("horizon", "area", "brier", "kaplan_meier", "aalen_johansen", "with_ties"),
    [
        (1000, 0.8349634890, 0.1549653216, 0.1891025641, 0.1698717949, 0.2307692308),
        (3000, 0.8182563696, 0.1882681532, 0.4911188950, 0.3930618795, 0.5172297542),
    ],
)
def test_the_figures_are_those_of_other_libraries(horizon, area, brier, kaplan_meier, aalen_johansen, with_ties):
    """Of scikit-survival 0.28 (`cumulative_dynamic_auc`, `brier_score`) and of lifelines 0.30 (`KaplanMeierFitter`,
    `AalenJohansenFitter`). They are recorded, as the one is under the GPL and the other needs pandas 2."""
    any_event = np.where(ENTRY["status"] > 0, 0, -1)
    found = figures(TIME, any_event, horizon)
    assert [found["auc"], found["brier"], found["observed"]] == pytest.approx([area, brier, kaplan_meier], abs=1e-8)
    assert found["kaplan_meier_brier"] == pytest.approx(kaplan_meier * (1 - kaplan_meier))
    assert found["auc_interval"][0] < area < found["auc_interval"][1]
    assert figures(TIME, np.array([-1, 1, 0])[ENTRY["status"]], horizon)["observed"] == pytest.approx(aalen_johansen)
    assert figures(TIME // 200 * 200, any_event, horizon)["observed"] == pytest.approx(with_ties)


def test_the_weighted_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth, score, weight = rng.integers(2, size=99).astype(float), rng.integers(9, size=99) / 9, rng.random(99)
    assert auc(truth, score, weight) == pytest.approx(roc_auc_score(truth, score, sample_weight=weight))


def test_the_card_and_new_patients_show_that_the_risks_hold(mortal, mortal_model):
    for validation in (mortal_model.card["validation"], mortal_model.evaluate(mortal(400, 7))):
        death = validation["events"]["death"]
        last = death["horizons"][-1]
        assert last["auc_interval"][0] > 0.55
        assert last["brier"] < last["kaplan_meier_brier"]
        assert last["observed"] / last["expected"] == pytest.approx(1, abs=0.25)
        assert "the risks tell who will have it" in death["verdict"]
        assert "the risks tell" not in validation["events"]["moved"]["verdict"]


def test_too_few_events_are_said_and_show_in_the_bands(mortal):
    cohort = mortal(60, 3)
    cohort.endings.event[np.flatnonzero(cohort.endings.event == 0)[3:]] = -1
    cohort.endings.event[cohort.endings.event == 1] = -1
    model = ctp.fit(cohort, members=16, effort=0.05, settings=ctp.Settings(voters=2))
    assert all("too few to judge" in each["verdict"] for each in model.card["validation"]["events"].values())
    risks = model.risk(cohort.select("p000").take([True]), [3.0])
    assert not risks.supported.any()
    assert "only 3 cases of death" in " ".join(risks.notes)
    assert (risks.max > 4 * risks.min).all()
    assert (risks.mean < 0.2).all()
