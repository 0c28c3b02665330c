"""The models, by the `name` in their YAML."""

from typing import Any

from dr_models import checks
from dr_models.errors import UserError
from dr_models.models.ae import Autoencoder
from dr_models.models.ae_plain import PlainModel
from dr_models.models.avae import AdversarialModel
from dr_models.models.base import EncoderModel
from dr_models.models.cica import IcaModel
from dr_models.models.pca import PcaModel
from dr_models.models.programs import ProgramsModel

MODELS: dict[str, type[EncoderModel]] = {
    "ae": Autoencoder,
    "ae_plain": PlainModel,
    "avae": AdversarialModel,
    "cica": IcaModel,
    "pca": PcaModel,
    "programs": ProgramsModel,
}


def make_model(settings: dict[str, Any]) -> EncoderModel:
    arguments = dict(settings)
    name = checks.choice("model.name", arguments.pop("name"), MODELS)
    try:
        return MODELS[name](**arguments)
    except TypeError as error:
        raise UserError(f"The settings under model do not fit {name}: {error}.") from error
