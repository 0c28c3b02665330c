"""The predictor folder: predictor.json, the training samples' fingerprints and a copy of the encoder."""

import json
import shutil
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError

from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.guards import Profile
from dr_models.analysis.predict.predictor import Predictor
from dr_models.encoder import activity, samples
from dr_models.encoder.folder import CONFIG, WEIGHTS
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError
from dr_models.files import atomic, check_output_folder, write_json, write_table
from dr_models.numerics.logistic.paths import LinearModel

FORMAT_VERSION = 1
MODEL, ENCODER, COEFFICIENTS, HELD_OUT = (
    "predictor.json",
    "encoder",
    "coefficients.tsv",
    "cross_validation.tsv",
)
_ENCODER_FILES = (CONFIG, WEIGHTS, samples.FILE, activity.FILE, "README.md")


def check_output(folder: Path, overwrite: bool) -> None:
    """Even `overwrite` replaces only a predictor: a run and an encoder have files of the same names."""
    taken = [name for name in (ENCODER, samples.FILE, COEFFICIENTS, HELD_OUT) if (folder / name).exists()]
    if taken and not (folder / MODEL).exists():
        raise UserError(f"{folder} is no predictor, and its {taken[0]} would be lost. Choose another output.")
    check_output_folder(folder, overwrite)


def save_predictor(predictor: Predictor, held_out: pd.DataFrame, folder: Path) -> None:
    """Other files in the folder are left alone."""
    encoder = predictor.features.encoder
    content = {
        "format_version": FORMAT_VERSION,
        "classes": predictor.classes,
        "summary": predictor.summary,
        "harmonise": predictor.features.harmonise,
        "encoder_digest": encoder.digest if encoder else None,
        "intercept": float(predictor.model.intercept),
        "coef": predictor.model.coef.tolist(),
        "mean": predictor.mean.tolist(),
        "spread": predictor.spread.tolist(),
        "profile": asdict(predictor.profile),
        "latent_names": predictor.latent_names,
        "genes": predictor.features.genes,
        "probes": predictor.probes,
    }
    write_json(folder / MODEL, content)  # first, since it marks the folder as a predictor's
    for name in _ENCODER_FILES:
        if encoder and (encoder.folder / name).exists():
            with atomic(folder / ENCODER / name) as draft:
                shutil.copyfile(encoder.folder / name, draft)
    with atomic(folder / samples.FILE) as draft:
        draft.write_bytes(predictor.training_samples.to_bytes())
    write_table(folder / COEFFICIENTS, predictor.coefficients())
    write_table(folder / HELD_OUT, held_out)


def load_predictor(folder: str | PathLike[str]) -> Predictor:
    """Open a folder that `dr-models fit` wrote. Nothing in it is run as code."""
    folder = Path(folder)
    if not (folder / MODEL).is_file():
        raise UserError(
            f"{folder} is not a predictor: it has no {MODEL}. Give a folder from `dr-models fit`."
        )
    try:
        content = json.loads((folder / MODEL).read_bytes())
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise UserError(f"{folder} has the newer format {version}. Upgrade dr-models to open it.")
        return _restore(content, folder)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise UserError(f"{folder} is damaged ({error!r}). Copy it again, or fit it again.") from error


def _restore(content: dict[str, Any], folder: Path) -> Predictor:
    encoder = FrozenEncoder(folder / ENCODER) if content["encoder_digest"] else None
    if encoder and encoder.digest != content["encoder_digest"]:
        raise ValueError("its encoder is not the one that it was fitted with")
    features = Features(content["genes"], content["harmonise"], encoder)
    coef, mean, spread = arrays = np.array([content[name] for name in ("coef", "mean", "spread")], float)
    if len(coef) != len(features.names) or not np.isfinite(arrays).all():
        raise ValueError("it does not hold one finite coefficient for each feature")
    if features.harmonise not in HARMONISATIONS:
        raise ValueError(f"harmonise is {features.harmonise!r}")
    trained_on = samples.TrainingSamples.read(folder)
    if len(trained_on.ids) != content["summary"]["n_samples"]:
        raise ValueError("its training samples are not those that it was fitted on")
    first, second = content["classes"]
    return Predictor(
        (first, second),
        features,
        LinearModel(coef, float(content["intercept"])),
        mean,
        spread,
        Profile(**content["profile"]),
        content["latent_names"],
        content["probes"],
        trained_on,
        content["summary"],
    )
