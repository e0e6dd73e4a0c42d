"""Patients for an existing model: uploaded, typed or corrected."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from ctp_engine import Cohort, EffectModel, InputError, Model, Schema
from ctp_engine.cohort import in_model_terms, read_typed, with_patient
from ctp_engine.tables import days_in, to_csv
from ctp_engine.text import counted

from .. import blocks, navigation, state, wording
from ..intake import STYLE, grid, reading
from ..study import Study, add_study, choose_patient, choose_study, launched, select_patient

SLOT = "patients-to-ask-about"
_MEANINGS = {"feature": "A measurement", "static": "The same at every visit", "treatment": "A treatment"}


def show() -> None:
    st.html(STYLE)
    study = choose_study(Model)
    blocks.write(
        blocks.title("Your own patients", f"Ask the model “{_model_title(study)}” about them. It is not fitted again.")
    )
    ways(study)


def ways(study: Study[Model | EffectModel]) -> None:
    """The ways to bring patients to a model of either kind."""
    titles = ["Upload a table", "Type a patient", *(["Edit a patient"] if study.patients else [])]
    uploading, typing, *editing = state.tabs(titles, f"patients-way-{study.model.kind}")
    if uploading.open:
        with uploading:
            _upload(study)
    elif typing.open:
        with typing:
            _type(study)
    elif editing:
        with editing[0]:
            _edit(study)


def _upload(study: Study[Model | EffectModel]) -> None:
    schema = study.model.schema
    if (upload := reading.receive(SLOT, "A table of their visits")) is None:
        _expected(schema)
        return
    if (all_columns := reading.read(upload, SLOT)) is None:
        return
    cohort = all_columns.in_unit(schema.time_unit)
    try:
        notes = upload.latest("review", (all_columns, schema), lambda: study.model.review(cohort))
    except InputError as error:
        reading.refuse(error)
        reading.preview(upload.table())
        _expected(schema)
        return
    found = sum(cohort.values(name) is not None for name in schema.columns)
    size = f"{counted(len(cohort.patients), 'patient')} with {counted(len(cohort.times), 'visit')}"
    blocks.write(
        blocks.answer(
            f"{upload.name} has ", blocks.strong(size), f", and {found} of the model's {len(schema.columns)} columns."
        ),
        *map(blocks.caution, notes),
    )
    if st.button("Ask about these patients", type="primary"):
        add_study(_with(study, upload.name, cohort))
        st.switch_page(navigation.answers(study))
    reading.notes(cohort.notes)
    reading.as_read(cohort)
    reading.preview(upload.table())


def _expected(schema: Schema) -> None:
    """The columns that the model reads, and an empty table of them."""
    dates = ", or else its date" if days_in(schema.time_unit) else ""
    rows = [["patient", "The patient's id", ""], [schema.time_unit, f"The time of the visit{dates}", ""]]
    for name in (*schema.static, *schema.treatments, *schema.features):
        column = schema.columns[name]
        low, high = map(wording.exact, column.usual)
        meaning = _MEANINGS[column.role] if column.label == name else column.label
        rows.append([name, meaning, " / ".join(column.levels) or f"{low} to {high} {column.unit}"])
    blocks.write(
        blocks.heading("The columns that this model reads"),
        blocks.note("The patient, the time and one measurement are enough. The less is known, the wider the ranges."),
    )
    empty = to_csv(pd.DataFrame(columns=[row[0] for row in rows]))
    st.download_button("An empty table with these columns", empty, "patients.csv", "text/csv", on_click="ignore")
    blocks.write(blocks.table(["Column", "Meaning", "Usual values"], rows, text_columns=3))


def _type(study: Study[Model | EffectModel]) -> None:
    key = f"typed-{study.key}"
    name = state.choice(st.text_input, "Patient id", f"{key}-id", "New patient", width=200)
    _visits(study, name.strip(), None, key)


def _edit(study: Study[Model | EffectModel]) -> None:
    assert study.patients is not None
    name = choose_patient(study)
    blocks.write(blocks.heading(f"Patient {name}"))
    _visits(study, name, study.patients.select(name), f"edited-{study.key}-{hash(name)}")


def _visits(study: Study[Model | EffectModel], name: str, before: Cohort | None, key: str) -> None:
    """The grid, what its cells give, and the way on to the what-if."""
    schema = study.model.schema
    others = None if study.demo else study.patients  # a real patient never joins a demo's
    cells, patient = grid.show(schema, before, key), None
    with st.container():
        try:
            if before is None and others and name in others.patients:
                raise InputError(f"There already is a patient '{name}'. Give another id, or edit that patient.")
            patient = read_typed(schema, name, cells)
            for note in (*patient.notes, *study.model.review(patient)):
                blocks.write(blocks.caution(note))
        except InputError as error:
            if cells.ne("").any(axis=None):
                blocks.write(blocks.caution(error))
    with st.container(horizontal=True):
        if st.button("Ask about this patient", type="primary", disabled=patient is None) and patient:
            grid.forget(key)
            _keep(study, with_patient(schema, others, patient), patient.patients[0])
        if patient:
            table = in_model_terms(schema, patient)
            table = table if schema.time_unit in table else table.rename(columns={"time": schema.time_unit})
            st.download_button("Save as CSV", lambda: to_csv(table), "patient.csv", "text/csv", on_click="ignore")


def _keep(study: Study[Model | EffectModel], cohort: Cohort, name: str) -> None:
    """A visitor's own study is changed in place, with its scenario. One that all visitors see is copied."""
    is_own = study.demo is None and study not in launched
    changed = replace(study, patients=cohort) if is_own else _with(study, "Your patients", cohort)
    add_study(changed)
    select_patient(changed, name)
    st.switch_page(navigation.answers(study))


def _with(study: Study[Model | EffectModel], whose: str, cohort: Cohort) -> Study[Model | EffectModel]:
    return Study(f"{whose} · {_model_title(study)}", study.model, cohort)


def _model_title(study: Study[Model | EffectModel]) -> str:
    return study.title.rpartition(" · ")[2]
