"""Taking a file from the visitor, asking how to read it, and showing what was read."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import pandas as pd
import streamlit as st

from ctp_engine import Cohort, InputError
from ctp_engine.tables import MAX_FILE_MEGABYTES, AmbiguousInput, Table, TableSettings, UntimedVisits, days_in
from ctp_engine.text import counted, match_name

from .. import blocks, escaping
from ..state import control
from ..visitor import visitor
from .upload import NO_ROLES, Upload

PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_CHARACTERS = 8, 120, 40
NOTES_SHOWN = 8
LABELS = {
    "id": "Patient id",
    "time": "Time or date of the visit",
    "time_unit": "Unit of time",
    "missing": "Codes for missing",
    "sheet": "Sheet",
    "day_first": "Dates such as 01/02/2024",
    "decimal": "Decimal mark",
    "test": "Column of test names",
    "value": "Column of results",
    "end": "When follow-up ended",
    "status": "How it ended",
    "events": "Event",
    "split": "Column that tells a visit's rows apart",
    "keep": "Set nothing aside in",
    "visits": "Times of the visits",
}
_UNITS = ("years", "months", "weeks", "days", "hours", "minutes")
_ORDERS = {True: "Day first", False: "Month first"}
_MARKS = {".": "Point (1.5)", ",": "Comma (1,5)"}


def receive(slot: str, label: str) -> Upload | None:
    """This visitor's upload for a page or, while there is none, the place to drop one."""
    kept = visitor().kept
    if slot in kept:
        upload: Upload = kept[slot]
        return upload

    def keep() -> None:
        if file := st.session_state[f"file-{slot}"]:
            kept[slot] = Upload(file.name, file.getvalue())

    with st.container(key="ctp-drop"):
        st.file_uploader(label, key=f"file-{slot}", on_change=keep, max_upload_size=MAX_FILE_MEGABYTES)
    blocks.write(
        blocks.note(
            "CSV, Excel, OpenDocument, Parquet, SPSS, Stata or SAS. The file stays on this machine, in memory only."
        )
    )
    return None


def read(upload: Upload, slot: str) -> Cohort | None:
    """The sidebar's controls, and the cohort that they give. None, with the way forward on the page, if none."""
    table = None
    try:
        with st.sidebar:
            blocks.write(blocks.heading("Reading the table"))
            try:
                table = upload.table()
                _controls(upload, table)
            finally:
                _settings_file(upload)
                st.button("Use another table", on_click=visitor().kept.pop, args=(slot, None), width="stretch")
        return upload.all_columns()
    except UntimedVisits as error:
        blocks.write(blocks.answer(error.question), blocks.note("A visit that you leave empty is left out."))
        _visit_times(upload, error.answers)
    except AmbiguousInput as error:
        blocks.write(blocks.answer(error.question))
        with st.container(horizontal=True):
            for answer, value in error.answers.items():
                st.button(escaping.markdown(answer), on_click=partial(upload.change, **{error.setting: value}))
    except InputError as error:
        refuse(error)
    if table is not None:
        preview(table)
    return None


def _visit_times(upload: Upload, times: Mapping[str, float | None]) -> None:
    with st.form(f"visits-{upload.key}", border=False):
        with st.container(horizontal=True):
            typed = {
                label: st.number_input(
                    escaping.markdown(label), value=time, format="%g", key=f"visit-{place}-{hash(label)}", width=150
                )
                for place, (label, time) in enumerate(
                    (label, None if pd.isna(time) else time) for label, time in times.items()
                )
            }
        if st.form_submit_button("Use these times", type="primary"):
            upload.change(visits={label: "none" if time is None else time for label, time in typed.items()})
            st.rerun()


def refuse(error: InputError) -> None:
    st.error(escaping.markdown(worded(str(error))))


def worded(message: str) -> str:
    """The engine names settings by their keys, and here they have controls."""
    return re.sub(rf"`({'|'.join(LABELS)})`", lambda key: f"“{LABELS[key[1]]}”", message)


def preview(table: Table) -> None:
    head = table.head(PREVIEW_ROWS).iloc[:, :PREVIEW_COLUMNS]
    rows = [[blocks.quiet(row), *map(_shortened, cells)] for row, *cells in head.itertuples(name=None)]
    blocks.write(
        blocks.heading(f"The first of {counted(len(table.rows), 'row')}, as in the file"),
        blocks.tag("div", blocks.table(["Row", *map(_shortened, head.columns)], rows), style="ctp-cells"),
    )


def as_read(cohort: Cohort) -> None:
    """The first visits, and some whose cells were changed, with those cells marked."""
    changed = list(
        dict.fromkeys(row for rows in zip_longest(*cohort.changes.values()) for row in rows if row is not None)
    )
    positions = sorted({*range(min(PREVIEW_ROWS, len(cohort.times))), *changed[: 2 * PREVIEW_ROWS]})
    frame = cohort.visits.iloc[positions, :PREVIEW_COLUMNS].drop(columns=list(cohort.left_out), errors="ignore")

    def cell(name: str, row: int, value: Any) -> object:
        sign = " ><"[cohort.censoring[name][row]].strip() if name in cohort.censoring else ""
        text = "" if pd.isna(value) else _shortened(value) if isinstance(value, str) else f"{sign}{value:.6g}"
        was = cohort.changes.get(name, {}).get(row)
        return text if was is None else blocks.tag("mark", text, " ", blocks.tag("del", _shortened(was)))

    unit = cohort.time_unit if days_in(cohort.time_unit) else None
    header = ["patient", f"time ({unit or 'unit not known'})", *map(_shortened, frame.columns[2:])]
    rows = [
        [cell(name, row, value) for name, value in zip(frame.columns, cells, strict=True)]
        for row, *cells in frame.itertuples(name=None)
    ]
    time = (
        f"Time is counted in {unit}."
        if unit
        else f"Time is used as it is. Choose a “{LABELS['time_unit']}” to name it."
    )
    blocks.write(
        blocks.heading(f"Some of the {counted(len(cohort.times), 'visit')}, as they were read"),
        blocks.note(time, " A marked cell was changed from what is struck out." * bool(changed)),
        blocks.tag("div", blocks.table(header, rows), style="ctp-cells ctp-as-read"),
    )


def notes(sentences: Sequence[str]) -> None:
    shown = [worded(sentence) for sentence in sentences]
    listing = blocks.bullets(shown[:NOTES_SHOWN]) if shown else blocks.note("Nothing was merged, changed or left out.")
    if rest := shown[NOTES_SHOWN:]:
        listing = blocks.join(
            listing, blocks.tag("details", blocks.tag("summary", f"{len(rest)} more"), blocks.bullets(rest))
        )
    blocks.write(blocks.heading("Notes from reading"), listing)


def _shortened(cell: str) -> str:
    return cell if len(cell) <= PREVIEW_CHARACTERS else cell[:PREVIEW_CHARACTERS] + "…"


def _controls(upload: Upload, table: Table) -> None:
    settings, columns = upload.settings, list(table.columns)

    def show(widget: Callable[..., Any], name: str, value: Any, apply: Any = None, **looks: Any) -> None:
        apply = apply or (lambda chosen: upload.change(**{name: chosen}))
        control(widget, LABELS[name], f"{name}-{upload.key}", value, apply, **looks)

    def column(name: str, **looks: Any) -> None:
        """Choosing another column changes which ones are left for the roles, so those are suggested anew."""
        chosen = match_name(getattr(settings, name) or "", columns)
        show(st.selectbox, name, chosen, lambda to: upload.change(**{name: to}, **NO_ROLES), options=columns, **looks)

    if len(table.sheets) > 1:
        sheets = sorted(table.sheets)
        show(st.selectbox, "sheet", table.sheets[0], upload.turn_to, options=sheets)
    column("id")
    column("time")
    automatic: dict[str, Any] = {"index": None, "placeholder": "As the table shows"}
    units = list(dict.fromkeys(filter(None, [*_UNITS, settings.time_unit])))
    show(st.selectbox, "time_unit", settings.time_unit, options=units, **automatic)
    show(
        st.text_input,
        "missing",
        "; ".join(map(str, settings.missing)),
        lambda text: upload.change(missing=tuple(filter(None, map(str.strip, re.split(r";|,(?!\d)", text))))),
        placeholder="Such as -4; 999; not done",
    )
    with st.expander("More"):
        show(st.selectbox, "day_first", settings.day_first, options=_ORDERS, format_func=_ORDERS.get, **automatic)
        show(st.selectbox, "decimal", settings.decimal, options=_MARKS, format_func=_MARKS.get, **automatic)
        column("split", **automatic)
        kept = [name for name in settings.keep if name in upload.readable()]
        show(
            st.multiselect,
            "keep",
            kept,
            lambda to: upload.change(keep=tuple(to)),
            options=upload.readable(),
            select_all=False,
        )
        if settings.visits or settings.units or settings.split is False:
            again = partial(upload.change, visits={}, units={}, split=None, **NO_ROLES)
            st.button("Answer the questions again", on_click=again, width="stretch")
        st.caption("For a table with one row per test result:")
        column("test", **automatic)
        column("value", **automatic)


def _settings_file(upload: Upload) -> None:
    with st.expander("Load a settings file"):
        file = st.file_uploader(
            "Settings file", key=f"settings-{upload.key}", max_upload_size=1, label_visibility="collapsed"
        )
        if file is None:
            return
        try:
            upload.start_over(TableSettings.read(file.getvalue()))
        except InputError as error:
            refuse(error)
        else:
            st.rerun()
