"""The arguments that both kinds of fit take."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ctp_engine.checking import check_dataclass

MAX_MEMBERS = 256


@dataclass(frozen=True)
class FitArguments:
    seed: Annotated[int, Field(ge=0, lt=2**63), "a whole number, 0 or more"]
    members: Annotated[int, Field(ge=1, le=MAX_MEMBERS), f"a whole number from 1 to {MAX_MEMBERS}"]
    effort: Annotated[float, Field(gt=0, le=100), "a number above 0, up to 100 (the default is 1)"]

    def __post_init__(self) -> None:
        check_dataclass(self, "the fit's arguments")
