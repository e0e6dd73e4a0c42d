"""What happens to this patient if we hold this marker at that value?"""

from .. import blocks
from ..study import choose_patient, choose_study


def show() -> None:
    study = choose_study()
    blocks.write(blocks.title("What if", study.title))
    if study.patients is not None:
        choose_patient(study)
