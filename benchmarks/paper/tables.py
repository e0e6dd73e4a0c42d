"""The tables, from whichever runs are finished. A cell is the mean ± SD over seeds, and (the paper's figure)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from benchmarks.pages import markdown
from benchmarks.paper.runs import CONFIGURATIONS, MEMBERS, METHODS, OURS, SIMULATED, SIZES, STUDIED, Run

_KEY = ["dataset", "method", "patients", "configuration"]
_TITLES = {"hao": "Hao", "zheng": "Zheng", "mm25": "MM-25", "mm50": "MM-50", "pbc": "PBC", "adni": "ADNI"}
_EVERY = (*METHODS, "No effect", "Last value", "Population mean")


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, str]  # figure -> heading
    datasets: Sequence[str] = SIMULATED
    methods: Sequence[str] = _EVERY
    designs: Sequence[tuple[int, int]] = ((1024, 3),)  # (patients, configuration)


_ERRORS = {"reconstruct": "Reconstruction MSE", "predict": "Prediction MSE"}
_GRAPH = {"accuracy": "Accuracy", "f1": "F1", "auc": "AUC"}
_STUDY = {
    "predict": "Prediction MSE",
    "f1": "F1",
    "auc_loops": "AUC, with loops",
    "full": "Full MSE",
    "skill": "Effect skill",
}
TABLES = {
    "prediction": Table(_ERRORS),
    "real": Table(
        _ERRORS | {"reconstruct_auc": "Reconstruction AUC", "predict_auc": "Prediction AUC"}, ("pbc", "adni")
    ),
    "graphs": Table(_GRAPH | {f"{figure}_loops": f"{heading}, with loops" for figure, heading in _GRAPH.items()}),
    "treatment": Table({"full": "Full MSE", "near": "Near MSE", "far": "Far MSE", "skill": "Effect skill"}),
    "inclusion": Table(
        {f"inclusion_{count}": f"{count} members" for count in (2, 4, 8, 16, 32, 64)}
        | {"width_16": "Width with 16", "supported": "Supported"},
        methods=(OURS, "CTP*"),
    ),
    "certainty": Table(
        {
            "band_skill": "Band skill",
            "effect_inclusion": "Effects inside the bounds",
            "sure": "Sure effects",
            "sure_but_wrong": "Sure but wrong",
            "sure_edges": "Sure edges",
            "sure_false_share": "False among them",
        },
        methods=(OURS, "CTP*"),
    ),
    "sizes": Table(_STUDY, STUDIED, (OURS, "NGM", "CTP"), [(size, 3) for size in (*SIZES, 1024)]),
    "configurations": Table(_STUDY, STUDIED, (OURS, "NGM", "CTP"), [(1024, number) for number in (*CONFIGURATIONS, 3)]),
}


def render(name: str, results: Mapping[Run, Mapping[str, Mapping[str, float]]]) -> str:
    table, measured = TABLES[name], _rows(results)
    published = pd.read_csv(Path(__file__).with_name("published.csv"), index_col=_KEY)
    rows = []
    for dataset in table.datasets:
        for patients, configuration in table.designs:
            for method in table.methods:
                key = (dataset, method, patients, configuration)
                quoted = published.loc[[key]].iloc[0].dropna().to_dict() if key in published.index else {}
                own = {figure: measured.get((*key, figure), []) for figure in table.columns}
                cells = {heading: _cell(own[figure], quoted.get(figure)) for figure, heading in table.columns.items()}
                if any(cells.values()):
                    design = {"sizes": {"Patients": patients}, "configurations": {"Configuration": configuration}}
                    labels = {"Cohort": _TITLES[dataset], **design.get(name, {}), "Method": method.replace("*", "\\*")}
                    rows.append(labels | {"Seeds": max(map(len, own.values())) or "not rerun"} | cells)
    return markdown(rows)


def _rows(results: Mapping[Run, Mapping[str, Mapping[str, float]]]) -> dict[tuple[object, ...], list[float]]:
    """Each figure's values over the seeds. The baselines without a fit come from the default's runs."""
    values: dict[tuple[object, ...], list[float]] = {}
    for run, by_method in results.items():
        for method, figures in by_method.items():
            if method != "model" and run.method != OURS:
                continue
            labels = asdict(run) | {"method": run.method if method == "model" else method}
            for figure, value in figures.items():
                if run.members == MEMBERS or figure == "inclusion_64":
                    values.setdefault((*(labels[part] for part in _KEY), figure), []).append(value)
    return values


def _cell(values: Sequence[float], published: float | None) -> str:
    parts = []
    if values:
        mean, sd = pd.Series(values).mean(), pd.Series(values).std()
        digits = 4 if 0 < abs(mean) < 0.01 else 3 if 0 < abs(mean) < 0.1 else 2
        parts.append(
            ("< 0.0001" if 0 < mean < 1e-4 else f"{mean:.{digits}f}")
            + (f" ± {sd:.{digits}f}" if len(values) > 1 else "")
        )
    if published is not None:
        parts.append(f"({published:.2f})")
    return " ".join(parts)
