import subprocess
import sys

# In a process of its own, since the number of threads cannot be unset.
AFTER_A_FIT = """
import numpy as np, torch
import ctp_engine as ctp
from ctp_engine.simulators.catalogue import simulate

cohort = simulate("mixed", 30, labs=60, visits=4).cohort()
torch.set_num_threads(2)
model = ctp.fit(cohort, members=2, effort=0.005, device="cpu", workers=1)
patient = cohort.select(cohort.patients[int(np.argmax(np.diff(cohort.starts)))])
assert np.isfinite(model.predict(patient, patient.times).mean).all()
"""


def test_a_wide_models_past_can_be_asked_for_on_several_threads():
    subprocess.run([sys.executable, "-c", AFTER_A_FIT], check=True, timeout=300)
