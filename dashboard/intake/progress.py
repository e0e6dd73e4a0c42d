"""A visitor's fits on the page: progress while one runs, and the model afterwards."""

import streamlit as st

from .. import blocks, escaping, navigation
from ..study import add_study, select_study
from ..visitor import visitor
from .job import FOLDER, Job


def jobs() -> list[Job]:
    """The oldest first. Only the last can still be running."""
    own: list[Job] = visitor().kept.setdefault("fits", [])
    return own


def is_running() -> bool:
    return any(job.state == "running" for job in jobs())


def show_fits() -> None:
    """On the page that starts fits: the latest one, and the earlier models."""
    if not jobs():
        return
    *earlier, latest = jobs()
    with st.container(border=True):
        if latest.state == "running":
            show_running(latest)
        elif latest.state == "finished":
            _model(latest)
        elif latest.state == "failed":
            st.error(escaping.markdown(latest.error))
        else:
            blocks.write("The fit was cancelled.")
    if models := [job for job in reversed(earlier) if job.state == "finished"]:
        with st.expander(f"Earlier models ({len(models)})"):
            for job in models:
                _model(job)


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


def _model(job: Job) -> None:
    study = job.study
    assert study is not None
    if not job.offered:
        add_study(study)
        job.offered = True
    onward = "Explore what-ifs" if study.model.kind == "ctp" else "Explore the effects"
    blocks.write(
        blocks.answer("The model ", blocks.strong(study.title), " is ready."),
        blocks.tag("p", study.model.card["validation"]["verdict"]),
        blocks.cautions(study.model.cautions),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(onward, key=f"explore-{study.key}", type="primary"):
            select_study(study)
            st.switch_page(navigation.answers(study))
        saving = {"key": f"download-{study.key}", "on_click": "ignore"}
        st.download_button("Download the model", lambda: job.archive, f"{FOLDER}.zip", "application/zip", **saving)  # type: ignore[arg-type]
        command = blocks.tag("code", f"ctp app --model {FOLDER}")
        blocks.write(
            blocks.note("It holds no patient's rows. To open it another day, unpack it and run ", command, ".")
        )
