"""Figures for a paper, and the report."""

import json

import pytest

import ctp_engine as ctp


def test_an_answers_figure_has_its_numbers(planted_model, newcomers):
    answer = planted_model.predict(newcomers.select("p000"), [4, 3, 3.5])
    rows = answer.to_frame().query("feature == 'sugar'").sort_values("time")
    figure = ctp.plot(answer)
    assert len(figure.layout.annotations) == len(planted_model.schema.features)
    for name in ("mean", "min", "max"):
        assert any(list(trace.y) == pytest.approx(list(rows[name]), abs=0.01) for trace in figure.data)


def test_every_kind_of_result_can_be_plotted(mortal_model, mortal):
    patients, hold = mortal(30, 3), ctp.Hold("drug", 10, 0)
    for result in (
        mortal_model,
        mortal_model.risk(patients, [7, 8]),
        mortal_model.effect(patients, [1], hold),
        mortal_model.crossing(patients, [7, 8], "sugar", above=110),
        mortal_model.compare(patients, [2], hold, by="site"),
        mortal_model.validate(patients),
    ):
        assert json.loads(ctp.plot(result).to_json())["data"]
    with pytest.raises(ctp.InputError, match="not its frame"):
        ctp.plot(mortal_model.predict(patients, [8]).to_frame())


def test_the_report_says_what_the_card_does(mortal_model, mortal):
    validation = mortal_model.validate(mortal(30, 3))
    text = ctp.report(mortal_model, validation).partition("<main>")[2]
    assert f"800 patients with {mortal_model.card['cohort']['visits']:,} visits" in text
    assert "16 members, each drawn with its own graph" in text
    assert "0.4 times the default" in text
    assert validation.verdicts[1] in text
    assert "p000" not in text


def test_a_users_text_stays_text_in_the_report(planted):
    trap = "</script><img src=x>"
    table = planted(30, 0).to_frame().rename(columns={"sugar": trap})
    model = ctp.fit(ctp.read_cohort(table), members=2, effort=0.02, source={"title": trap})
    text = ctp.report(model)
    assert "<img src=x" not in text
    assert "<h1>&lt;/script&gt;&lt;img src=x&gt;</h1>" in text
