"""Which fits the tables need. Every method with a graph is a `Settings` of the one engine."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ctp_engine.learning.settings import Settings

SIMULATED = ("hao", "zheng", "mm25", "mm50")
DATASETS = (*SIMULATED, "pbc")
STUDIED = ("hao", "mm25")
OURS = "Default"
MEMBERS = 32
LATENT = ("TE-CDE", "CF-ODE")
SIZES, CONFIGURATIONS = (128, 256, 512), (1, 2)

# The paper's model and losses: the LSTM, Eq. 8 as printed, the penalty of Eq. 9, and none of our additions.
_PAPER = Settings(
    state="encoder", constants=False, clock=False, likelihood=False, penalty="connectivity", sparsity=0.05
)
_UNVOTED = replace(_PAPER, identify=False, threshold=0.0)
_BASELINE = replace(_UNVOTED, push=0.0)

# The arguments of `fit`. Allowing feedback lifts the DAG constraint, which the baselines lack.
METHODS: dict[str, dict[str, Any]] = {
    OURS: {},
    "CTP*": {"settings": _PAPER},
    "CTP": {"settings": _UNVOTED},
    "NGM": {"settings": replace(_BASELINE, penalty="group"), "feedback": True},
    "LODE": {"settings": replace(_BASELINE, units=0), "feedback": True},
    "NODE": {"settings": replace(_BASELINE, penalty="none"), "feedback": True},
    **{method: {} for method in LATENT},
}


@dataclass(frozen=True)
class Run:
    dataset: str
    method: str
    seed: int
    patients: int = 1024
    configuration: int = 3
    members: int = MEMBERS

    @property
    def name(self) -> str:
        return "-".join(str(part) for part in vars(self).values()).replace("*", "star").lower()

    def result(self, folder: Path) -> Path:
        return folder / f"{self.name}.json"

    @property
    def tables(self) -> set[str]:
        """The tables that this fit feeds."""
        if self.patients in SIZES:
            return {"sizes"}
        if self.configuration in CONFIGURATIONS:
            return {"configurations"}
        if self.members != MEMBERS:
            return {"inclusion"}
        if self.dataset == "pbc":
            return {"real"}
        tables = {"prediction", "graphs", "treatment"}
        if self.method in (OURS, "CTP*"):
            tables |= {"inclusion", "certainty"}
        if self.dataset in STUDIED and self.method in (OURS, "NGM"):
            tables |= {"sizes", "configurations"}
        return tables


def planned(seeds: int) -> list[Run]:
    """Most important first: every cell of every table gets one seed before any gets a second."""
    main = [Run(dataset, method, 0) for method in METHODS for dataset in DATASETS]
    designs = [{"patients": size} for size in SIZES] + [{"configuration": number} for number in CONFIGURATIONS]
    studies = [Run(data, method, 0, **design) for data in STUDIED for design in designs for method in (OURS, "NGM")]
    large = [Run(dataset, OURS, 0, members=64) for dataset in SIMULATED]
    repeats = [replace(run, seed=seed) for seed in range(1, seeds) for run in main]
    return main + studies + large + sorted(repeats, key=lambda run: run.method != OURS)
