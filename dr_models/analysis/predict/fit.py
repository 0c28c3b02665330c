"""Fitting a predictor and scoring it by nested cross-validation."""

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from dr_models import checks
from dr_models.analysis.interpret.names import name_latents
from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.folder import check_output, save_predictor
from dr_models.analysis.predict.guards import Profile
from dr_models.analysis.predict.predictor import Predictor
from dr_models.data.fingerprints import fingerprint
from dr_models.data.options import take_options
from dr_models.data.sources import Source
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError, errors_in
from dr_models.numerics.logistic.design import by_feature
from dr_models.phenotype.classifiers import L1_RATIOS, SELECTED, Classifier, fit_classifiers
from dr_models.phenotype.folds import check_class_sizes
from dr_models.phenotype.harmonise import fill_missing
from dr_models.phenotype.metrics import score
from dr_models.phenotype.studies import LabelledStudy, read_labelled
from dr_models.phenotype.validation import cross_validate

log = logging.getLogger(__name__)

_SCHEME = "train90"


@dataclass(frozen=True)
class FitSettings:
    harmonise: str = "sample"
    penalty: str = SELECTED
    repeats: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        checks.choice("harmonise", self.harmonise, HARMONISATIONS)
        checks.choice("penalty", self.penalty, (SELECTED, *L1_RATIOS))
        checks.whole("repeats", self.repeats)
        checks.whole("seed", self.seed, least=0)


def fit_predictor(
    study: Source,
    output: str | PathLike[str] | None = None,
    *,
    encoder: Any = None,
    genesets: str | PathLike[str] | None = None,
    harmonise: str = FitSettings.harmonise,
    penalty: str = FitSettings.penalty,
    repeats: int = FitSettings.repeats,
    seed: int = FitSettings.seed,
    overwrite: bool = False,
    **reading: Any,
) -> Predictor:
    """Fit a predictor of two classes and cross-validate it, as `dr-models fit` does.

    Parameters
    ----------
    study
        Anything that `load_study` takes.
    output
        A folder to save it in. Without it, nothing is written.
    encoder
        Predict from this encoder's latents, not from genes: its folder, or what `load_encoder` returns.
    genesets
        A GMT file, to name the latents.
    harmonise
        "sample" standardises each sample over its genes; "none" does not.
    penalty
        "lasso", "elastic_net", "ridge", or "selected" among those by inner cross-validation.
    repeats, seed
        Of the 10-fold cross-validation.
    overwrite
        Replace an earlier predictor in `output`.
    **reading
        The keywords of `load_study`, such as `labels`, `label` and `classes`.

    Returns
    -------
    Predictor
        As `load_predictor` gives it. Its `summary["cross_validation"]` has the score.
    """
    options, settings = take_options(reading), FitSettings(str(harmonise), str(penalty), repeats, seed)
    folder = None if output is None else Path(output).expanduser()
    if folder:
        check_output(folder, overwrite)
    if genesets and encoder is None:
        raise UserError("--genesets names an encoder's latents. Give --encoder too, or leave it out.")
    frozen = (
        FrozenEncoder(encoder) if isinstance(encoder, str | PathLike) else getattr(encoder, "frozen", encoder)
    )
    labelled = read_labelled(study, options, trained=frozen)
    predictor, held_out = fit_labelled(labelled, settings, frozen, Path(genesets) if genesets else None)
    if folder:
        save_predictor(predictor, held_out, folder)
    return predictor


def fit_labelled(
    study: LabelledStudy,
    settings: FitSettings,
    encoder: FrozenEncoder | None = None,
    genesets: Path | None = None,
) -> tuple[Predictor, pd.DataFrame]:
    """The predictor, and each sample's mean probability when it was held out."""
    frame = study.expression
    features = Features(list(map(str, frame.columns)), settings.harmonise, encoder)
    prints = fingerprint(frame.to_numpy(), features.genes)
    trained_on = Sketch.of(TrainingSamples(list(map(str, frame.index)), prints))
    probes = {**(encoder.probes if encoder else {}), **study.probes}
    with errors_in(study.id):
        check_class_sizes(_SCHEME, study.y, study.patients, study.classes)
        x = features(frame)
    names = name_latents(encoder, genesets) if encoder else {}

    held_out = _cross_validate(x, study, settings)
    scores = pd.DataFrame([score(study.y, probability) for probability in held_out])
    classifier, x = _fit(x, study, np.arange(len(x)), settings, np.random.default_rng(settings.seed))
    summary = {
        "study": study.id,
        "n_samples": len(x),
        "n_patients": len(set(study.patients)),
        "class_sizes": np.bincount(study.y).tolist(),
        "encoder": encoder.name if encoder else None,
        "n_seen_by_encoder": int(encoder.seen(frame).sum()) if encoder else 0,
        "penalty": classifier.penalty,
        "lambda": classifier.lam,
        "seed": settings.seed,
        "repeats": settings.repeats,
        "cross_validation": scores.mean().to_dict(),
    }
    model, classes, profile = classifier.model, study.classes, Profile.measure(frame.to_numpy())
    predictor = Predictor(
        classes, features, model, x.mean(0), x.std(0), profile, names, probes, trained_on, summary
    )
    _announce(predictor)
    table = {"sample": frame.index, "label": np.take(classes, study.y), f"p_{classes[1]}": held_out.mean(0)}
    return predictor, pd.DataFrame(table)


def _fit(
    x: np.ndarray, study: LabelledStudy, rows: np.ndarray, settings: FitSettings, rng: np.random.Generator
) -> tuple[Classifier, np.ndarray]:
    """A classifier that has seen only these rows, and all of `x` with its holes filled from them."""
    x = fill_missing(x, x[rows])
    penalties = list(L1_RATIOS) if settings.penalty == SELECTED else [settings.penalty]
    fitted = fit_classifiers(by_feature(x), rows, study.y[rows], study.patients[rows], penalties, rng)
    return fitted[SELECTED], x


def _cross_validate(x: np.ndarray, study: LabelledStudy, settings: FitSettings) -> np.ndarray:
    """Repeats x samples: probabilities from models whose penalty, too, was chosen without the sample."""
    held_out = np.empty((settings.repeats, len(x)))
    for repeat in tqdm(range(settings.repeats), "Cross-validating", disable=None, leave=False, delay=1):
        rng = np.random.default_rng([settings.seed, 1, repeat])

        def fit_and_predict(train: np.ndarray, test: np.ndarray, rng: Any = rng) -> dict[str, np.ndarray]:
            classifier, filled = _fit(x, study, train, settings, rng)
            return {SELECTED: classifier.model.probability(filled[test])}

        tested, probabilities = cross_validate(fit_and_predict, _SCHEME, study.y, study.patients, rng)
        held_out[repeat, tested] = probabilities[SELECTED]
    return held_out


def _announce(predictor: Predictor) -> None:
    summary, n_used = predictor.summary, np.count_nonzero(predictor.model.coef)
    kind = "latents" if predictor.features.encoder else "genes"
    log.info("The %s model uses %d of %d %s.", summary["penalty"], n_used, len(predictor.mean), kind)
    if not n_used:
        log.warning("None of them helped, so every sample will get the same probability.")
    if n_seen := summary["n_seen_by_encoder"]:
        message = "The encoder was trained on %d of these %d samples, so the score may be optimistic."
        log.warning(message, n_seen, summary["n_samples"])
