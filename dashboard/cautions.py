"""What every reader of an answer must be told."""

from typing import Any

NOTICE = "A research tool, not a medical device."
ROUGH = "This was a quick look: its links and what-ifs can be wrong even where they seem sure. Fit the model in full."
WEAK = "This model forecasts no better than keeping the last value, so treat its what-ifs with doubt."


def doubts(card: dict[str, Any]) -> list[str]:
    """Reasons to distrust all of a model's answers. They stand above each of them."""
    return [ROUGH] * (card["settings"]["effort"] < 1) + [WEAK] * (not card["validation"]["beats_last_value"])


def limits(card: dict[str, Any]) -> list[str]:
    simulated = ["The patients are simulated, so nothing here is a finding about a real disease."]
    return [
        *(simulated if (card.get("source") or {}).get("simulated") else []),
        "The links were learned by observing patients, not by experiment. A cause that was never recorded can "
        "create a link or hide one.",
        "Death and dropout are not modelled: a course is that of a patient who lives and stays in follow-up.",
        "Answers hold only for patients like those in the cohort, and for values that the cohort showed.",
    ]
