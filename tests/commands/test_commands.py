import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.commands.main import build_parser, main
from ctp_engine.commands.treatments import parse_intervention
from ctp_engine.graphs.reading import read_graph
from ctp_engine.simulators.catalogue import SYSTEMS, simulate
from ctp_engine.store.bundled import HOME


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder; give its standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"patient": str})


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "ctp_engine", "--help"]
    done = subprocess.run(arguments, cwd=HOME, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert not {"torch", "numpy", "pandas", "streamlit"} & set(done.stderr.split())


def test_a_table_goes_from_simulate_through_fit_to_answers(run, tmp_path):
    run("simulate mixed-drug --labs 2 --patients 40 --visits 4 --out visits.csv")
    (tmp_path / "known.toml").write_text('required = [["lab01", "sign01"]]')
    fit = "fit visits.csv --static age,sex --treatments drug --knowledge known.toml --members 3 --effort 0.02 -o model"
    said = run(fit)
    assert said.out == ""
    assert "Saved as 'model'" in said.err
    for told in (said, run("predict model visits.csv --after 1"), run("evaluate model")):
        assert "This was a quick look" in told.err
    model = ctp.load("model")
    assert (model.members, model.schema.static, model.schema.treatments) == (3, ("age", "sex"), ("drug",))
    assert model.graph.edges["lab01", "sign01"]["origin"] == "required"
    assert "already holds a model" in run(fit, 2).err

    found = table(run("predict model visits.csv --times 8,9 --only P07 --hold drug=2@1:3").out)
    patients = ctp.read_cohort("visits.csv").select("P07")
    pd.testing.assert_frame_equal(
        found, model.predict(patients, [8, 9], [ctp.Hold("drug", 2, 1, 3)]).to_frame(), check_dtype=False
    )
    assert json.loads(run("evaluate model visits.csv --json").out)["patients"] == 40
    assert "no demo patients" in run("predict model --times 1", 2).err

    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for victim in ("visits.csv", "model/../model/model.json"):
        assert "would be lost" in run(f"predict model visits.csv --times 9 --out {victim}", 2).err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_times_and_starts_can_count_from_each_patients_last_visit(run):
    found = table(run("predict alzheimer --after 0 2 --hold tau=20 --effect").out)
    patients = ctp.demo_patients("alzheimer")
    last = patients.to_frame().groupby("patient")["time"].max().to_dict()
    times = {patient: [now, now + 2] for patient, now in last.items()}
    expected = ctp.load("alzheimer").effect(patients, times, [ctp.Hold("tau", 20, last)]).to_frame()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_days_are_converted_to_the_models_years_and_a_formula_stays_text(run, tmp_path):
    (tmp_path / "days.csv").write_text("id;days;bili\n=1+1;0;1,5\n=1+1;730,5;2,5\n")
    said = run("predict pbc days.csv --after 1")
    assert table(said.out)[["patient", "time"]].drop_duplicates().to_numpy().tolist() == [["'=1+1", 3.0]]
    assert "converted" in said.err


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("hold", "alk.phos=150", ctp.Hold("alk.phos", 150, {"a": 3})),
        ("hold", "pH@37=7.4@-2:5", ctp.Hold("pH@37", 7.4, -2, 5)),
        ("hold", "trt=yes@:5", ctp.Hold("trt", "yes", {"a": 3}, 5)),
        ("shift", "bili=-0.5@1", ctp.Shift("bili", -0.5, 1)),
        ("ramp", "bili=1@:5", ctp.Ramp("bili", 1, {"a": 3}, 5)),
        ("schedule", "bili=3@2,1@4", ctp.Schedule("bili", [2, 4], [3, 1])),
    ],
)
def test_treatments_as_typed(kind, text, expected):
    assert parse_intervention(kind, text, {"a": 3}) == expected


def test_lists_may_be_spaced_joined_or_repeated():
    args = build_parser().parse_args(["fit", "t", "-o", "m", "--static", "a,b", "Albumin, serum", "--static", "c"])
    assert args.static == ["a", "b", "Albumin, serum", "c"]


def test_the_graph_is_exported_and_compared(run, tmp_path):
    model = ctp.load("alzheimer")
    run("graph alzheimer --out learned.dot")
    assert (tmp_path / "learned.dot").read_text().startswith("digraph")
    assert set(read_graph("learned.dot").edges) == set(model.graph.edges)
    assert len(table(run("graph alzheimer --votes").out)) == len(model.votes)
    run("simulate alzheimer --graph --out true.dagitty")
    said = run("graph alzheimer --compare true.dagitty")
    assert ["amyloid", "tau", "shared"] in table(said.out).to_numpy().tolist()


def test_evaluate_reports_the_card(run):
    validation = ctp.load("pbc").card["validation"]
    report = run("evaluate pbc").out
    assert report.startswith(validation["verdict"])
    assert f"{validation['features']['bili']['last_value_rmse']:.4g}" in report
    assert "AUC" in report


def test_simulate_writes_the_librarys_table_and_its_help_names_every_simulator(run, capsys):
    expected = simulate("hao", 3, seed=2, noise=0.1).table
    pd.testing.assert_frame_equal(
        table(run("simulate hao --patients 3 --seed 2 --noise 0.1").out), expected, check_dtype=False
    )
    assert table(run("simulate icu --patients 3 --gamma 0.1").out)["patient"].nunique() == 3
    with pytest.raises(SystemExit):
        main(["simulate", "--help"])
    text = "".join(capsys.readouterr().out.split())
    assert all(name in text for name in SYSTEMS)


def test_a_private_result_file_stays_private(run, tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    run("simulate hao --patients 1 --out out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600
    assert os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate", "invalid choice"),
        ("fit", "required: TABLE"),
        ("fit nowhere.csv --out model", "nowhere.csv"),
        ("predict nothing --times 1", "no model called 'nothing'"),
        ("predict . --times 1", "not a model folder"),
        ("predict pbc --times soon", "'soon' is not a number"),
        ("predict pbc --after 1 --only nobody", "no patient 'nobody'"),
        ("predict pbc --after 1 --hold billi=1", "Did you mean 'bili'"),
        ("predict pbc --after 1 --hold bili=high", "high"),
        ("predict pbc --after 1 --hold bili=-1", "-1"),
        ("predict pbc --after 1 --hold bili", "NAME=VALUE"),
        ("predict pbc --after 1 --schedule bili=1,2", "VALUE@TIME"),
        ("predict pbc --after 1 --ramp bili=1@2", "END"),
        ("app --model nothing", "no model called 'nothing'"),
        ("predict pbc --after 1 --effect", "needs a treatment"),
        ("predict pbc --after 1 --device abacus", "no device called"),
        ("graph pbc --format png", "no graph format"),
        ("graph pbc --out no/such/folder.csv", "cannot be written"),
        ("graph pbc --out graph.xlsx", "plain text"),
        ("graph pbc --compare nowhere.dot", "cannot be read"),
        ("effects estimate pbc", "`ctp predict`"),
        ("simulate flu", "no simulator called"),
        ("simulate icu --noise 0.1", "no option 'noise'"),
        ("app --port 70000", "no port 70000"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(run, tmp_path, line, message):
    said = run(line, 2)
    assert said.out == ""
    assert said.err.startswith("ctp: ")
    assert said.err.count("\n") == 1
    assert message in said.err
    assert not os.listdir(tmp_path)


def test_events_go_from_a_fit_to_risks_and_their_evaluation(run, tmp_path):
    run("simulate alzheimer --patients 60 --out visits.csv")
    ending = "--end end --status status --events care=1"
    assert "care" in run(f"fit visits.csv {ending} --members 3 --effort 0.02 -o model").err.splitlines()[-2]
    model, patients = ctp.load("model"), ctp.read_cohort("visits.csv").select("P07")
    patients.to_frame().drop(columns=["end", "status"]).to_csv("new.csv", index=False)
    (tmp_path / "settings.toml").write_text('end = "end"\nstatus = "status"')
    found = table(
        run("risk model new.csv --settings settings.toml --times 11 12 --event-free-at 10 --hold tau=9 --effect").out
    )
    expected = model.risk_effect(patients, [11, 12], ctp.Hold("tau", 9, patients.times[-1]), event_free_at=10)
    pd.testing.assert_frame_equal(found, expected.to_frame(), check_dtype=False)
    assert "care" in json.loads(run(f"evaluate model visits.csv {ending} --json").out)["events"]
    assert "Kaplan-Meier's" in run("evaluate pbc").out
    assert "same names" in run("evaluate model visits.csv --end end --status status", 2).err
    assert "NAME=CODE" in run("fit visits.csv --events care -o other", 2).err
    assert "has no events" in run("risk hao --after 1", 2).err


def test_strategies_crossings_and_contrasts_are_the_librarys(run):
    model, patients = ctp.load("pbc"), ctp.demo_patients("pbc")
    assert parse_intervention("hold", "trt=1@2 when bili>3", {}) == ctp.When(
        "bili", above=3, then=ctp.Hold("trt", 1, 2)
    )
    found = table(run("predict pbc --after 3 --at-most albumin=3 --crossing bili>3").out)
    cap = ctp.Cap("albumin", patients.after_last_visit(), at_most=3)
    expected = model.crossing(patients, patients.after_last_visit([3]), "bili", above=3, do=cap).to_frame()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)

    found = table(run("compare pbc --times 2 --hold trt=1 --versus-hold trt=0 --by sex").out)
    expected = model.compare(patients, [2], ctp.Hold("trt", 1, 0), ctp.Hold("trt", 0, 0), by="sex")
    pd.testing.assert_frame_equal(found.drop(columns="confounding"), expected, check_dtype=False, atol=1e-6)
    assert "nothing to compare" in run("compare pbc --times 2", 2).err


@pytest.mark.slow
def test_validations_and_reports_name_what_is_wrong_in_a_table(run, tmp_path):
    visits = ctp.demo_patients("pbc").to_frame()
    visits.assign(bili=17.1 * visits["bili"]).to_csv("other.csv", index=False)
    said = run("evaluate pbc other.csv")
    assert "likely a unit error" in said.err
    assert "linear mixed model" in said.out
    run("report pbc other.csv --out report.html")
    assert "likely a unit error" in (tmp_path / "report.html").read_text()
    found = table(run("validate other.csv --features bili,albumin --folds 6 --members 2 --effort 0.02 --csv").out)
    assert set(found["outcome"]) == {"all", "bili", "albumin"}


def test_a_fit_logs_its_progress_and_is_kept_if_its_place_is_taken_meanwhile(run, tmp_path, monkeypatch):
    def fit(*arguments, real=ctp.fit, **options):
        (tmp_path / "model").write_text("someone else's")
        return real(*arguments, **options)

    monkeypatch.setattr(ctp, "fit", fit)
    run("simulate mixed --labs 2 --patients 30 --visits 4 --out visits.csv")
    said = run("fit visits.csv --members 2 --effort 0.02 -o model", 2).err
    assert "a fit takes roughly a minute and 1 GB" in said
    assert "Calibrating the ranges: 100%" in said
    (spare,) = tmp_path.glob("model-*")
    assert f"it was saved as '{spare}'" in said
    assert ctp.load(spare).members == 2
