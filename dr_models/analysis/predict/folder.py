"""The predictor folder: predictor.json, a sketch of the training samples and a copy of the encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.guards import Profile
from dr_models.analysis.predict.predictor import Predictor
from dr_models.data.accessions import accession
from dr_models.encoder import activity, samples
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError
from dr_models.numerics.linear import LinearModel
from dr_models.phenotype.studies import CLASSES
from dr_models.storage.files import as_tsv, check_output_folder
from dr_models.storage.folder import FolderFormat

if TYPE_CHECKING:
    from dr_models.report.page import Report

MODEL, ENCODER, REPORT = "predictor.json", "encoder", "report.html"
COEFFICIENTS, HELD_OUT = "coefficients.tsv", "cross_validation.tsv"
_CARD = "README.md"
_ENCODER_FILES = [
    f"{ENCODER}/{name}" for name in ("config.json", "model.safetensors", samples.FILE, activity.FILE, _CARD)
]
FORMAT = FolderFormat(MODEL, 2, "Copy it again, or fit it again.", optional=[*_ENCODER_FILES, HELD_OUT])


def check_output(folder: Path, overwrite: bool, own: Sequence[str] = ()) -> None:
    """Even `overwrite` replaces only a predictor, and the caller's `own` files.

    A run and an encoder have files of the same names.
    """
    names = (ENCODER, samples.FILE, COEFFICIENTS, HELD_OUT, REPORT)
    taken = [name for name in names if name not in own and (folder / name).exists()]
    if taken and not (folder / MODEL).exists():
        raise UserError(f"{folder} is no predictor, and its {taken[0]} would be lost. Choose another output.")
    check_output_folder(folder, overwrite)


def save_predictor(
    predictor: Predictor,
    folder: Path,
    held_out: pd.DataFrame | None,
    report: "Report",
    other_tables: Mapping[str, pd.DataFrame] | None = None,
) -> None:
    """Other files in the folder are left alone."""
    encoder = predictor.features.encoder
    content = {
        "outcome": predictor.outcome,
        "classes": predictor.classes,
        "summary": predictor.summary,
        "harmonise": predictor.features.harmonise,
        "encoder_digest": encoder.digest if encoder else None,
        "intercept": np.asarray(predictor.model.intercept).tolist(),
        "coef": predictor.model.coef.tolist(),
        "mean": predictor.mean.tolist(),
        "spread": predictor.spread.tolist(),
        "profile": vars(predictor.profile),
        "tissues": predictor.tissues,
        "latent_names": predictor.latent_names,
        "genes": predictor.features.genes,
        "probes": predictor.probes,
    }
    tables = {COEFFICIENTS: predictor.coefficients(), **(other_tables or {})}
    if held_out is not None:
        # The folder is made to be shared, so a sample without a public accession goes by its number.
        ids = [accession(name) or f"#{row}" for row, name in enumerate(map(str, held_out["sample"]), 1)]
        tables[HELD_OUT] = held_out.assign(sample=ids)
    for_people = {name: as_tsv(table) for name, table in tables.items()} | report.files(folder / REPORT)
    files = for_people | {samples.FILE: predictor.training_samples.to_bytes()}
    if encoder:
        files |= {f"{ENCODER}/{name}": data for name, data in _copy_of(encoder).items()}
    replacing = replace(FORMAT, optional=[*FORMAT.optional, *report.earlier_figures(folder / REPORT)])
    replacing.write(folder, content, files, editable=[*for_people, f"{ENCODER}/{_CARD}"])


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
        The folder that `dr-models fit`, `fit_predictor` or `dr-models survival` wrote.
    """
    folder = Path(folder)
    if not (folder / MODEL).is_file():
        raise UserError(
            f"{folder} is not a predictor: it has no {MODEL}. Give a folder from `dr-models fit`."
        )
    with FORMAT.reading(folder) as content:
        return _restore(content, folder)


def _restore(content: dict[str, Any], folder: Path) -> Predictor:
    encoder = _restore_encoder(folder, content["encoder_digest"]) if content["encoder_digest"] else None
    features, classes = Features(content["genes"], content["harmonise"], encoder), tuple(content["classes"])
    arrays = [np.array(content[name], float) for name in ("coef", "intercept", "mean", "spread")]
    size, by_class = (len(features.names),), (len(classes),) * (len(classes) > 2)
    if [array.shape for array in arrays] != [size + by_class, by_class, size, size] or not all(
        np.isfinite(array).all() for array in arrays
    ):
        raise ValueError("it does not hold one finite coefficient for each feature")
    if features.harmonise not in HARMONISATIONS:
        raise ValueError(f"harmonise is {features.harmonise!r}")
    trained_on = Sketch.read(folder)
    if len(trained_on) != content["summary"]["n_samples"]:
        raise ValueError("its training samples are not those that it was fitted on")
    coef, intercept, mean, spread = arrays
    return Predictor(
        classes,
        features,
        LinearModel(coef, intercept[()], continuous=content.get("outcome", CLASSES) != CLASSES),
        mean,
        spread,
        Profile(**content["profile"]),
        content["latent_names"],
        content["probes"],
        trained_on,
        content["summary"],
        content.get("tissues", {}),
    )


def _restore_encoder(folder: Path, digest: str) -> FrozenEncoder:
    if (encoder := FrozenEncoder(folder / ENCODER)).digest != digest:
        raise ValueError("its encoder is not the one that it was fitted with")
    return encoder
