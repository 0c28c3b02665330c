"""The built-in models by name, and the settings that a model's class takes."""

import inspect
from typing import Any

from dr_models.models.ae import Autoencoder
from dr_models.models.ae_plain import PlainAutoencoder
from dr_models.models.avae import AdversarialVAE
from dr_models.models.base import EncoderModel
from dr_models.models.cica import ConsensusICAModel
from dr_models.models.pca import PCAModel
from dr_models.models.programs import ProgramsModel

MODELS: dict[str, type[EncoderModel]] = {
    "ae": Autoencoder,
    "ae_plain": PlainAutoencoder,
    "avae": AdversarialVAE,
    "cica": ConsensusICAModel,
    "pca": PCAModel,
    "programs": ProgramsModel,
}


def model_name(model: type) -> str:
    return next((name for name, built_in in MODELS.items() if built_in is model), model.__name__)


def default_arguments(model: type) -> dict[str, Any]:
    """A class's arguments, those that it hands on to its bases included; None where there is no default."""
    defaults: dict[str, Any] = {}
    for constructor in (vars(base)["__init__"] for base in model.__mro__ if "__init__" in vars(base)):
        _, *parameters = inspect.signature(constructor).parameters.values()
        for each in parameters:
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                defaults.setdefault(each.name, None if each.default is each.empty else each.default)
        if not any(each.kind == each.VAR_KEYWORD for each in parameters):
            break
    return defaults
