"""Opening a model of either kind."""

from ctp_engine.device import Device
from ctp_engine.dsw.card import EffectCard
from ctp_engine.dsw.model import EffectModel
from ctp_engine.evaluation.card import Card
from ctp_engine.model import Model
from ctp_engine.store.bundled import ModelSource, stored_model
from ctp_engine.store.folder import read_manifest


def load(name_or_path: ModelSource, device: Device = "auto") -> Model | EffectModel:
    """A saved or bundled model: a `Model`, or an `EffectModel` if it came from `fit_effects`.

    `Model.load` and `EffectModel.load` do the same for a caller who expects one kind.
    """
    is_ctp = read_manifest(stored_model(name_or_path)).kind == Model.kind
    return Model.load(name_or_path, device) if is_ctp else EffectModel.load(name_or_path, device)


def read_card(name_or_path: ModelSource) -> Card | EffectCard:
    """A model's card, without loading its weights."""
    card: Card | EffectCard = read_manifest(stored_model(name_or_path)).description["card"]
    return card
