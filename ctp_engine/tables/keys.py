"""A first guess at which columns are the id and the time, for a user to confirm."""

import numpy as np

from ctp_engine.tables import names
from ctp_engine.tables.table import Table, factorise
from ctp_engine.tables.words import tokens

_SAMPLE = 20_000


def suggest_keys(table: Table) -> tuple[str, str]:
    """The likeliest id and time: of the columns whose names fit, the pair that best tells the rows apart."""
    columns = list(table.columns)
    ids = [name for name in columns if names.is_id_name(name)] or columns[:1]
    others = [name for name in columns if name not in ids] or columns[-1:]
    times = [name for name in others if names.is_time_name(name)]
    times = times or [name for name in others if {"age", "time"} & set(tokens(name))] or others
    codes = {name: factorise(table.columns[name][:_SAMPLE])[0] + 1 for name in (*ids[:10], *times[:20])}

    def merit(pair: tuple[str, str]) -> tuple[bool, float, int]:
        id, time = codes[pair[0]], codes[pair[1]]
        visits = len(np.unique(id * (_SAMPLE + 1) + time))
        return visits > id.max(), round(visits / len(id), 2), int(time.max())

    return max(((id, time) for id in ids[:10] for time in times[:20]), key=merit)
