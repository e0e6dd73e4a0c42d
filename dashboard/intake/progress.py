"""A visitor's fits on the page: progress while one runs, and the model afterwards."""

from typing import Any

import streamlit as st

from .. import blocks, escaping, navigation
from ..study import Study, add_study, own_studies, shelf
from ..visitor import visitor
from . import saved
from .job import Job


def jobs() -> list[Job]:
    """The oldest first. Only the last can still be running."""
    own: list[Job] = visitor().kept.setdefault("fits", [])
    return own


def is_running() -> bool:
    return any(job.state == "running" for job in jobs())


def show_fits() -> None:
    """On the page that starts fits: the latest one."""
    for job in jobs():
        if job.study and not job.offered:
            add_study(job.study)
            job.offered = True
    if not jobs():
        return
    latest = jobs()[-1]
    if latest.study and latest.study.key not in own_studies():  # it was deleted
        return
    with st.container(border=True):
        if latest.state == "running":
            show_running(latest)
        elif latest.study:
            _model(own_studies()[latest.study.key])
        elif latest.state == "failed":
            st.error(escaping.markdown(latest.error))
        else:
            blocks.write("The fit was cancelled.")


def show_in_sidebar(address: str) -> None:
    """In the sidebar of any other page: a fit that is running, or one whose model has not been picked up."""
    if address == "fit" or not jobs() or (job := jobs()[-1]).offered or job.state == "cancelled":
        return
    with st.sidebar.container(border=True):
        if job.state == "running":
            show_running(job)
        else:
            ended = "Your model is ready" if job.state == "finished" else "Your fit has failed"
            st.page_link(navigation.page("fit"), label=ended, icon=":material/arrow_forward:")


def time_left(seconds: float | None) -> str:
    if seconds is None:
        return "estimating the time"
    if seconds < 55:
        return f"about {max(10 * round(seconds / 10), 5)} seconds left"
    minutes = round(seconds / 60)
    return "about a minute left" if minutes == 1 else f"about {minutes} minutes left"


@st.fragment(run_every=1)
def show_running(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(job.done, f"{job.stage}: {job.done:.0%}, {time_left(job.seconds_left)}")
        if st.button("Cancel the fit"):
            job.cancel()
            st.rerun()
    blocks.write(blocks.note("Meanwhile you can use the other pages, or reload this one."))


def _model(study: Study[Any]) -> None:
    blocks.write(
        blocks.answer("The model ", blocks.strong(study.title), " is ready."),
        blocks.tag("p", study.model.card["validation"]["verdict"]),
        blocks.cautions(study.model.cautions),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Explore what-ifs" if study.model.kind == "ctp" else "Explore the effects", type="primary"):
            saved.explore(study)
        saved.download("Download the model", "latest", lambda: study.model)
        if study.key in shelf().entries():
            blocks.write(blocks.note(f"It is saved on this computer, without its patients, under “{saved.HEADING}”."))
        else:
            blocks.write(
                blocks.caution("It could not be saved on this computer. Download it, or it ends with the server.")
            )
