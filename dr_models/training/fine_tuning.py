"""Starting a run from another's weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from dr_models.compendium.matrix import GeneScaling, SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.models.gradient import GradientModel
from dr_models.numerics.scaler import Scaler
from dr_models.training.folder import Checkpoint, RunFolder


def parents_weights(parent: RunFolder, settings: dict[str, Any], model: EncoderModel) -> Checkpoint:
    kind, wanted = parent.settings()["model"]["name"], settings["model"]["name"]
    if not isinstance(model, GradientModel):
        raise UserError(f"init_from needs a network: {wanted} is computed from the data alone.")
    if kind != wanted:
        raise UserError(f"init_from names a run of model={kind}, but this one has model={wanted}.")
    checkpoint = parent.load("best")
    theirs = checkpoint["architecture"]
    layout = [key for key in ("n_latent", "n_axes", "n_hidden", "hidden", "activation") if key in theirs]
    changed = [k for k in layout if model.hparams[k] not in (checkpoint["hyper_parameters"][k], theirs[k])]
    if changed:
        needed = " ".join(f"model.{key}={theirs[key]}".replace(" ", "") for key in changed)
        raise UserError(f"The architecture differs from that of init_from. Set {needed}.")
    return checkpoint


def refuse_seen_exclusions(parts: np.ndarray, seen: np.ndarray) -> None:
    if n_seen := int(seen[parts == Part.EXCLUDED].sum()):
        raise UserError(
            f"init_from was trained on {n_seen} samples that data.exclude_studies keeps out, so the new "
            "run would know them. Start from a run that excluded them too."
        )


def recentred(matrix: SplitMatrix, parent: Checkpoint) -> GeneScaling:
    """Move the genes' means by what the parent's axes cannot express, since no training could learn that."""
    inherited = parent.scaling()
    if (axes := parent["state_dict"].get("network.axes")) is None:
        return inherited
    training = matrix.indices(Part.TRAINING)
    shift = sum(matrix.rows(block)[0].sum(0).cpu() for block in matrix.blocks(training)) / len(training)
    old = inherited.scaler
    mean = old.restore(shift - shift @ axes.T @ axes)
    return replace(inherited, scaler=Scaler(mean, old.scale, old.loadings, old.noise))
