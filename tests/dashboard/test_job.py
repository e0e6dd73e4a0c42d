"""A fit in its own process, without a browser."""

import pytest

from dashboard.intake.job import Job
from dashboard.intake.progress import time_left


@pytest.mark.slow
def test_a_fit_that_fails_or_is_killed_says_so_and_leaves_nothing(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    refused, killed = Job("few", planted(8, 0)), Job("killed", planted(20, 0))
    killed._process.kill()
    for job, message in ((refused, "too few patients"), (killed, "stopped from outside")):
        job.wait()
        assert (job.state, job.study) == ("failed", None)
        assert message in job.error
    assert list(tmp_path.iterdir()) == []


def test_the_time_left_is_rounded():
    assert [time_left(seconds) for seconds in (None, 2, 34, 70, 400)] == [
        "estimating the time",
        "about 5 seconds left",
        "about 30 seconds left",
        "about a minute left",
        "about 7 minutes left",
    ]
