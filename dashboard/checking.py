"""Checking a model further, on the Model page: on the loaded patients, or by cross-validating a visitor's own fit."""

from typing import Any

import streamlit as st

from ctp_engine import Schema, ValidationReport
from ctp_engine.plots import validation_charts
from ctp_engine.tables import to_csv
from ctp_engine.text import counted

from . import blocks, escaping, live
from .intake import progress
from .intake.job import Job
from .study import Study
from .visitor import visitor

FOLDS = 5


def charts(schema: Schema, validation: Any, key: str) -> None:
    found = validation_charts(schema, validation).items()
    live.charts(
        [
            live.Panel(f"{key}-{number}", blocks.strong(title), title, chart)
            for number, (title, chart) in enumerate(found)
        ],
        key,
    )


def finished(study: Study) -> ValidationReport | None:
    job = _jobs().get(study.key)
    return job.validation if job and job.cohort is study.patients else None


def show(study: Study) -> None:
    if (patients := study.patients) is None:
        return
    is_own_fit = any(job.study and job.study.model is study.model and job.cohort is patients for job in progress.jobs())
    blocks.write(blocks.heading("A further check"))
    job = _jobs().get(study.key)
    if job and job.state == "running":
        progress.show_running(job)
    elif validation := finished(study):
        tables = [blocks.table(each.columns.tolist(), each.to_numpy().tolist()) for each in validation.tables()]
        blocks.write(blocks.cautions(validation.notes), blocks.bullets(validation.verdicts), *tables)
        charts(validation.schema, validation, "further")
        st.download_button(
            "Every figure as CSV", lambda: to_csv(validation.table), "validation.csv", "text/csv", on_click="ignore"
        )
    else:
        if job and job.state == "failed":
            st.error(escaping.markdown(job.error))

        def start() -> None:
            if all(each.state != "running" for each in _jobs().values()):
                _jobs()[study.key] = Job(
                    study.title, patients, "validation", model=study.model, folds=FOLDS * is_own_fit
                )

        how = f"It takes {FOLDS} further fits." if is_own_fit else "Use patients that the model was not fitted on."
        blocks.write(blocks.note(f"Against the last value and a linear mixed model, with intervals. {how}"))
        loaded = f"Check on the {counted(len(patients.patients), 'loaded patient')}"
        st.button(f"Cross-validate in {FOLDS} folds" if is_own_fit else loaded, on_click=start)


def _jobs() -> dict[str, Job]:
    """By study."""
    jobs: dict[str, Job] = visitor().kept.setdefault("validations", {})
    return jobs
