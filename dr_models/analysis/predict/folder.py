"""The predictor folder: predictor.json, a sketch of the training samples and a copy of the encoder."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.guards import Profile
from dr_models.analysis.predict.predictor import Predictor
from dr_models.data.accessions import accession
from dr_models.encoder import activity, samples
from dr_models.encoder.folder import CONFIG, WEIGHTS
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError
from dr_models.numerics.logistic.paths import LinearModel
from dr_models.storage.files import as_plain_text, check_output_folder
from dr_models.storage.folder import FolderFormat

MODEL, ENCODER, COEFFICIENTS, HELD_OUT = (
    "predictor.json",
    "encoder",
    "coefficients.tsv",
    "cross_validation.tsv",
)
_CARD = "README.md"
_ENCODER_FILES = [f"{ENCODER}/{name}" for name in (CONFIG, WEIGHTS, samples.FILE, activity.FILE, _CARD)]
FORMAT = FolderFormat(MODEL, 2, "Copy it again, or fit it again.", optional=_ENCODER_FILES)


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
    # The folder is made to be shared, so a sample without a public accession goes by its number.
    ids = [accession(name) or f"#{row}" for row, name in enumerate(map(str, held_out["sample"]), 1)]
    tables = {COEFFICIENTS: predictor.coefficients(), HELD_OUT: held_out.assign(sample=ids)}
    files = {
        name: as_plain_text(table).to_csv(sep="\t", index=False).encode() for name, table in tables.items()
    }
    files[samples.FILE] = predictor.training_samples.to_bytes()
    if encoder:
        files |= {f"{ENCODER}/{name}": data for name, data in _copy_of(encoder).items()}
    FORMAT.write(folder, content, files, editable=[*tables, f"{ENCODER}/{_CARD}"])


def _copy_of(encoder: FrozenEncoder) -> dict[str, bytes]:
    paths = (encoder.folder / Path(name).name for name in _ENCODER_FILES)
    files = {path.name: path.read_bytes() for path in paths if path.exists()}
    if encoder.config["format_version"] == 1:  # which holds its samples' ids and values
        files[samples.FILE] = Sketch.of(samples.TrainingSamples.read(encoder.folder)).to_bytes()
        if activity.FILE in files:
            files[activity.FILE] = activity.Activity.read(encoder.folder).anonymous(blur=True).to_bytes()
    return files


def load_predictor(folder: str | PathLike[str]) -> Predictor:
    """Open a saved predictor. Nothing in it is run as code.

    Parameters
    ----------
    folder
        The folder that `dr-models fit` or `fit_predictor` wrote.
    """
    folder = Path(folder)
    if not (folder / MODEL).is_file():
        raise UserError(
            f"{folder} is not a predictor: it has no {MODEL}. Give a folder from `dr-models fit`."
        )
    with FORMAT.reading(folder) as content:
        return _restore(content, folder)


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
    trained_on = Sketch.read(folder)
    if len(trained_on) != content["summary"]["n_samples"]:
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
