import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine.cohort.windows import Windows

lengths = st.lists(st.integers(1, 100), min_size=1, max_size=10).map(np.array)


@settings(max_examples=40)
@given(lengths, st.integers(9, 40))
def test_windows_score_every_row_once_and_never_mix_patients(lengths, longest):
    starts, patient = np.cumsum([0, *lengths]), np.repeat(np.arange(len(lengths)), lengths)
    for windows in (Windows.disjoint(starts[:-1], lengths, longest), Windows.overlapping(starts, longest, 8)):
        rows, is_scored = windows.rows(torch.device("cpu"))
        assert sorted(rows[is_scored].tolist()) == list(range(len(patient)))
        assert (patient[rows.numpy()] == windows.patient).all()
        assert windows.longest <= longest
