"""What every reader of a model's answers must be told."""

from ctp_engine.evaluation.card import Card, FitOptions, Validation

LOW_EFFORT = (
    "This was a quick look: its links and what-ifs can be wrong even where they seem sure. Fit the model in full."
)
WEAK = "This model forecasts no better than keeping the last value, so treat its what-ifs with doubt."
UNPROVEN = "The cohort does not show that this model forecasts better than keeping the last value."


def fit_cautions(options: FitOptions, validation: Validation) -> tuple[str, ...]:
    """Reasons to distrust all of a model's answers."""
    low, _ = validation.get("interval", (1, 1))
    weakness = WEAK if low >= 1 else UNPROVEN
    return (LOW_EFFORT,) * (options["effort"] < 1) + (weakness,) * (not validation["beats_last_value"])


def method_limitations(card: Card) -> tuple[str, ...]:
    """What even a good `Model` cannot know."""
    simulated = ("The patients are simulated, so nothing here is a finding about a real disease.",)
    return (
        *(simulated if card["source"].get("simulated") else ()),
        "The links were learned by observing patients, not by experiment. A cause that was never recorded can "
        "create a link or hide one.",
        "A marker's course is the one that it would take if no event came first. Leaving the study for another "
        "reason is taken to say nothing about a patient beyond what their visits showed."
        if "events" in card["validation"]
        else "Death and dropout are not modelled: a course is that of a patient who lives and stays in follow-up.",
        "Answers hold only for patients like those in the cohort, and for values that the cohort showed.",
    )
