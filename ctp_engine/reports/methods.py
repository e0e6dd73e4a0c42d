"""A methods paragraph for a paper, written from a model's card."""

from ctp_engine.evaluation.report import ValidationReport
from ctp_engine.model import Model
from ctp_engine.text import counted


def methods_paragraph(model: Model, validation: ValidationReport | None) -> str:
    card, schema = model.card, model.schema
    settings, cohort = card["settings"], card["cohort"]
    roles = {
        "time-varying feature": schema.features,
        "static covariate": schema.static,
        "recorded treatment": schema.treatments,
    }
    known = sum(map(len, card["knowledge"].values()))
    estimator = "an extended Kalman filter" if settings["state"] == "filter" else "an LSTM encoder"
    sentences = [
        f"We modelled {', '.join(counted(len(names), role) for role, names in roles.items() if names)} in "
        f"{counted(cohort['patients'], 'patient')} with {counted(cohort['visits'], 'visit')} (median follow-up "
        f"{cohort['follow_up']:.3g} {cohort['time_unit']}), using CTP {card['version']} with seed {card['seed']}.",
        "The features follow a neural ordinary differential equation behind a learned causal graph, "
        f"{'in which feedback loops were allowed' if settings['feedback'] else 'which was constrained to be acyclic'}, "
        f"with up to {counted(settings.get('hidden', 1), 'unobserved confounder')}"
        + " and patient-specific random effects" * settings["constants"]
        + f". Each patient's state was inferred by {estimator}.",
        f"The graph was subject to {counted(known, 'constraint')} from prior knowledge." * bool(known),
        f"The cause-specific hazards of {' and '.join(event.label for event in schema.events.values())} were fitted "
        "jointly with the dynamics, and risks are cumulative incidences." * bool(schema.events),
        f"The ensemble has {counted(model.members, 'member')}, " + _members(model) + ". Bounds are their envelope.",
        f"The fit had {settings['effort']:g} times the default number of steps." * (settings["effort"] != 1),
        f"We forecast the later half of each patient's visits from the earlier half, {_design(model, validation)}.",
    ]
    return " ".join(filter(None, sentences))


def _members(model: Model) -> str:
    settings = model.card["settings"]
    if model.ensemble.is_migrated:
        return "which share one graph"
    starts = counted(min(settings["voters"], model.members), "independent fit")
    if settings["state"] == "filter" and settings["identify"]:
        return f"each drawn with its own graph from a spike-and-slab Laplace posterior around one of {starts}"
    return f"each refitted on a bootstrap sample from one of {starts}"


def _design(model: Model, validation: ValidationReport | None) -> str:
    if validation is None:
        return (
            "in patients held out from the fit"
            if model.ensemble.is_migrated
            else "by the members that had left that patient out"
        )
    design = f"in {validation.folds}-fold cross-validation by patient" if validation.folds else "in a separate table"
    return (
        f"{design}, and compared that with the last value carried forward and with a linear mixed model that had a "
        "random intercept and slope. Intervals treat each patient as one cluster"
    )
