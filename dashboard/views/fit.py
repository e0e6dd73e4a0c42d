"""From a visitor's own table to a fitted model."""

from pathlib import PurePath

import streamlit as st

from ctp_engine.cohort import MIN_PATIENTS, MIN_REPEAT_VISITS
from ctp_engine.text import counted

from .. import blocks, live, state, wording
from ..blocks import strong
from ..effects import fitting
from ..intake import STYLE, courses, events, links, progress, reading, roles, saved
from ..intake.job import Job
from ..intake.plan import FitPlan
from ..study import shelf

SLOT = "table-to-fit"
STEPS = "fit-step"  # the key of the tabs
QUICK = 0.15  # the effort of a quick look
EXAMPLE = [
    ["A-01", "2021-03-04", "F", "no", "1.4", "3.6", "no"],
    ["A-01", "2022-02-17", "F", "yes", "2.1", "", "yes"],
    ["A-02", "2021-06-30", "M", "no", "<0.3", "4.1", "no"],
]


def show() -> None:
    st.html(STYLE)
    head = st.container(horizontal=True, vertical_alignment="center", key="ctp-head")
    with st.container():  # always there, so that what follows keeps its place when a fit starts
        progress.show_fits()
    shelved = st.container()
    upload = reading.receive(SLOT, "A table of visits")
    with st.container() if upload is None else shelved:
        saved.show(is_open=upload is None)
    if upload is None:
        head.html(
            blocks.title("Fit a model to your own cohort", "Upload a table, confirm what its columns are, and fit.")
        )
        _welcome()
        return
    if (all_columns := reading.read(upload, SLOT)) is None:
        head.html(blocks.title(upload.name))
        return
    plan = FitPlan.of(upload, links.feedback())
    size = f"{counted(len(all_columns.patients), 'patient')} with {counted(len(all_columns.times), 'visit')}"
    with head:
        blocks.write(blocks.title(upload.name, size))
        _buttons(plan)
    with st.container():
        _summary(plan)
        events.offer(plan, STEPS)

    table, confirming, ending, measured, known, effect = state.tabs(
        ["Table", "Roles", events.TAB, "Courses over time", "Known links", fitting.TAB], STEPS
    )
    if table.open:
        with table:
            reading.notes(plan.notes)
            reading.as_read(plan.cohort)
            reading.preview(upload.table())
    elif confirming.open:
        with confirming:
            roles.show(plan)
    elif ending.open:
        with ending:
            events.show(plan)
    elif measured.open and plan.schema:
        with measured:
            courses.show(plan.cohort, plan.schema)
        live.load_plotly()
    elif known.open:
        with known:
            links.show(plan)
    elif effect.open:
        with effect:
            fitting.show(plan)


def _welcome() -> None:
    blocks.write(
        blocks.heading("What the table should look like"),
        blocks.bullets(
            [
                "One row per visit, with the patient's id and a date or a time. A lab system's export with one row per "
                "result works too.",
                "Visits may be irregular and cells empty. Other columns, a title above the header and local spellings "
                "of numbers and dates do no harm.",
                f"At least {MIN_PATIENTS} patients seen twice or more, and {MIN_REPEAT_VISITS} repeat visits in all. "
                "A few hundred patients give far surer answers.",
            ]
        ),
        blocks.tag(
            "div",
            blocks.table(["patient", "date", "sex", "drug", "bilirubin", "albumin", "ascites"], EXAMPLE),
            style="ctp-cells",
        ),
    )


def _buttons(plan: FitPlan) -> None:
    def start(effort: float) -> None:
        if progress.is_running():  # a double click, or another tab
            return
        title = PurePath(plan.upload.name).stem + (", quick look" if effort < 1 else "")
        options = {"knowledge": dict(plan.settings.knowledge), "feedback": links.feedback(), "effort": effort}
        progress.jobs().append(Job(title, plan.cohort, "ctp", shelf(), **options))

    st.download_button(
        "Save the settings",
        plan.settings.to_toml,
        "settings.toml",
        "application/toml",
        on_click="ignore",
        help="The choices on this page as a file, to load here another day or to give to `ctp fit --settings`.",
    )
    blocked = plan.error is not None or progress.is_running()
    rough = "A rough fit in a fraction of the time, to try the table. Do not draw conclusions from it."
    st.button("Quick look", disabled=blocked, on_click=start, args=(QUICK,), help=rough)
    st.button("Fit the model", type="primary", disabled=blocked, on_click=start, args=(1.0,))


def _summary(plan: FitPlan) -> None:
    if plan.error is not None:
        reading.refuse(plan.error)
    elif schema := plan.schema:
        groups = {"Features": schema.features, "Static": schema.static, "Treatments": schema.treatments}
        groups["Events"] = tuple(schema.events)
        lines = [blocks.join(strong(f"{role}: "), wording.listed(names, 12)) for role, names in groups.items() if names]
        advice = "Check the suggested roles, then fit." if plan.upload.settings.features is None else "Ready to fit."
        used = any(job.cohort is plan.cohort and job.state in ("running", "finished") for job in progress.jobs())
        blocks.write(blocks.tag("div", "" if used else blocks.answer(advice), blocks.bullets(lines), style="ctp-live"))
        blocks.write(blocks.note(plan.cost))
    endings = (plan.settings.end, plan.settings.status)
    future = [name for name, decision in plan.suggested.items() if decision.tells_future and name not in endings]
    if left_out := [name for name in future if name not in plan.used]:
        blocks.write(
            blocks.caution("Left out, because they seem to tell the future: ", strong(wording.listed(left_out, 8)), ".")
        )
    if risky := [name for name in future if name in plan.used]:
        danger = ". A model that reads the future looks better than it is, and fails on new patients."
        blocks.write(
            blocks.caution("In use, although they seem to tell the future: ", strong(wording.listed(risky, 8)), danger)
        )
