"""Fitting a predictor with the benchmark's own classifier, and scoring it by nested cross-validation."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from dr_models import checks
from dr_models.analysis.interpret.names import name_latents
from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.guards import Profile
from dr_models.analysis.predict.predictor import Predictor
from dr_models.benchmark.classifiers import L1_RATIOS, Classifier, fit_classifiers
from dr_models.benchmark.folds import check_class_sizes, outer_splits
from dr_models.benchmark.harmonise import fill_missing
from dr_models.benchmark.metrics import score
from dr_models.benchmark.settings import SELECTED
from dr_models.benchmark.studies import LabelledStudy
from dr_models.data.fingerprints import fingerprint
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.samples import TrainingSamples
from dr_models.errors import UserError
from dr_models.numerics.logistic.design import by_feature

log = logging.getLogger(__name__)

_SCHEME = "train90"


@dataclass(frozen=True)
class Settings:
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
    study: LabelledStudy,
    settings: Settings,
    encoder: FrozenEncoder | None = None,
    genesets: Path | None = None,
    probes: dict[str, str] | None = None,
) -> tuple[Predictor, pd.DataFrame]:
    """The predictor, and each sample's mean probability when it was held out."""
    frame = study.expression
    features = Features(list(map(str, frame.columns)), settings.harmonise, encoder)
    trained_on = TrainingSamples(list(map(str, frame.index)), fingerprint(frame.to_numpy(), features.genes))
    try:
        check_class_sizes(_SCHEME, study.y, study.patients, study.classes)
        x = features(frame)
    except UserError as error:
        raise UserError(f"{study.id}: {error}") from error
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
        classes, features, model, x.mean(0), x.std(0), profile, names, probes or {}, trained_on, summary
    )
    _announce(predictor)
    table = {"sample": frame.index, "label": np.take(classes, study.y), f"p_{classes[1]}": held_out.mean(0)}
    return predictor, pd.DataFrame(table)


def _fit(
    x: np.ndarray, study: LabelledStudy, rows: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[Classifier, np.ndarray]:
    """A classifier that has seen only these rows, and all of `x` with its holes filled from them."""
    x = fill_missing(x, x[rows])
    penalties = list(L1_RATIOS) if settings.penalty == SELECTED else [settings.penalty]
    fitted = fit_classifiers(by_feature(x), rows, study.y[rows], study.patients[rows], penalties, rng)
    return fitted[SELECTED], x


def _cross_validate(x: np.ndarray, study: LabelledStudy, settings: Settings) -> np.ndarray:
    """Repeats x samples: probabilities from models whose penalty, too, was chosen without the sample."""
    held_out = np.empty((settings.repeats, len(x)))
    for repeat in tqdm(range(settings.repeats), "Cross-validating", disable=None, leave=False, delay=1):
        rng = np.random.default_rng([settings.seed, 1, repeat])
        for train, test in outer_splits(_SCHEME, study.y, study.patients, rng):
            classifier, filled = _fit(x, study, train, settings, rng)
            held_out[repeat, test] = classifier.model.probability(filled[test])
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
