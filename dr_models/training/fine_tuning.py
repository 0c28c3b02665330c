"""Starting a run from another's weights."""

from dataclasses import replace

import numpy as np

from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.matrix import GeneScaling, SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.encoder.samples import TrainingSamples
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.models.catalogue import model_name
from dr_models.models.checkpoint import SavedModel
from dr_models.models.gradient import GradientModel
from dr_models.numerics.scaler import Scaler
from dr_models.training.folder import RunFolder


def parents_weights(parent: RunFolder, model: EncoderModel) -> SavedModel:
    kind, wanted = parent.settings()["model"]["name"], model_name(type(model))
    if not isinstance(model, GradientModel):
        raise UserError(f"init_from needs a network: {wanted} is computed from the data alone.")
    if kind != wanted:
        raise UserError(f"init_from names a run of model={kind}, but this one has model={wanted}.")
    checkpoint = parent.load("best")
    theirs, asked = checkpoint["architecture"], checkpoint["hyper_parameters"]
    theirs = theirs | {"on_genes": asked.get("on_genes", False)}
    changed = [k for k in theirs if model.hparams.get(k) not in (None, asked.get(k), theirs[k])]
    if changed:
        needed = " ".join(f"model.{key}={theirs[key]}".replace(" ", "") for key in changed)
        raise UserError(f"The architecture differs from that of init_from. Set {needed}.")
    return checkpoint


def split_avoiding(known: TrainingSamples | None, data: CompendiumDataModule) -> np.ndarray:
    """A new split that holds out none of the `known` samples, which the first weights were trained on."""
    if known is None:
        return data.split()
    seen = known.contain(data.survey.compendium.samples["sample"], data.survey.fingerprints)
    parts = data.split(seen)
    if n_seen := int(seen[parts == Part.EXCLUDED].sum()):
        raise UserError(
            f"init_from was trained on {n_seen} samples that data.exclude_studies keeps out, so the new "
            "run would know them. Start from a run that excluded them too."
        )
    return parts


def recentred(matrix: SplitMatrix, parent: SavedModel) -> GeneScaling:
    """Move the genes' means by what the parent's axes cannot express, since no training could learn that."""
    inherited = parent.scaling()
    if (axes := parent["state_dict"].get("network.axes")) is None:
        return inherited
    training = matrix.indices(Part.TRAINING)
    shift = sum(matrix.rows(block)[0].sum(0).cpu() for block in matrix.blocks(training)) / len(training)
    old = inherited.scaler
    mean = old.restore(shift - shift @ axes.T @ axes)
    return replace(inherited, scaler=Scaler(mean, old.scale, old.loadings, old.noise, old.reference))
