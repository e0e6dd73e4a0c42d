"""First guesses at a table's columns, for a user to confirm."""

import numpy as np

from ctp_engine.cohort import names
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.screening import Verdict, screen
from ctp_engine.cohort.table import Table, factors
from ctp_engine.cohort.words import tokens

_SAMPLE = 20_000


def suggest_keys(table: Table) -> tuple[str, str]:
    """The likeliest id and time: of the columns whose names fit, the pair that best tells the rows apart."""
    columns = list(table.columns)
    ids = [name for name in columns if names.names_id(name)] or columns[:1]
    others = [name for name in columns if name not in ids] or columns[-1:]
    times = [name for name in others if names.names_time(name)]
    times = times or [name for name in others if {"age", "time"} & set(tokens(name))] or others
    codes = {name: factors(table.columns[name][:_SAMPLE])[0] + 1 for name in (*ids[:10], *times[:20])}

    def merit(pair: tuple[str, str]) -> tuple[bool, float, int]:
        id, time = codes[pair[0]], codes[pair[1]]
        visits = len(np.unique(id * (_SAMPLE + 1) + time))
        return visits > id.max(), round(visits / len(id), 2), int(time.max())

    return max(((id, time) for id in ids[:10] for time in times[:20]), key=merit)


def suggest_roles(cohort: Cohort) -> dict[str, Verdict]:
    """For a cohort that was read without roles: what a fit would do with each column, and likely treatments."""
    verdicts = screen(cohort)
    for name, verdict in verdicts.items():
        if names.names_treatment(name) and (verdict.role or "no known order" in verdict.reason):
            verdicts[name] = Verdict("treatment", "its name suggests a treatment")
    return verdicts
