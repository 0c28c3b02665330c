"""Fitting a predictor and scoring it by nested cross-validation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models import checks
from dr_models.analysis.covariates import checked_covariates
from dr_models.analysis.predict.drivers import enriched_sets, latent_names
from dr_models.analysis.predict.features import HARMONISATIONS, Features
from dr_models.analysis.predict.folder import check_output, save_predictor
from dr_models.analysis.predict.held_out import BOTH, COVARIATES, EXPRESSION, HeldOut, Trainer
from dr_models.analysis.predict.predictor import Predictor
from dr_models.analysis.predict.wording import cautions
from dr_models.data.covariates import column_names
from dr_models.data.options import take_options
from dr_models.data.sources import Source
from dr_models.data.unpacking import require_file
from dr_models.encoder.frozen import FrozenEncoder, as_frozen
from dr_models.errors import UserError, errors_in
from dr_models.phenotype.cohorts import can_hold_out
from dr_models.phenotype.folds import LEAVE_ONE_OUT, check_class_sizes
from dr_models.phenotype.joining import read_training
from dr_models.phenotype.penalties import L1_RATIOS, SELECTED, WEIGHTED_RIDGE
from dr_models.phenotype.studies import LabelledStudy, OutcomeOptions

log = logging.getLogger(__name__)

_SCHEME = "train90"
_MOST_REPEATS, _ENOUGH_PREDICTIONS = 5, 500  # a large study's score hardly depends on its folds


@dataclass(frozen=True)
class FitSettings:
    harmonise: str = "sample"
    penalty: str = WEIGHTED_RIDGE
    repeats: int | None = None
    seed: int = 0
    adjust: Sequence[str] = ()

    def __post_init__(self) -> None:
        checks.choice("harmonise", self.harmonise, HARMONISATIONS)
        checks.choice("penalty", self.penalty, (WEIGHTED_RIDGE, SELECTED, *L1_RATIOS))
        checks.whole("repeats", 1 if self.repeats is None else self.repeats)
        checks.whole("seed", self.seed, least=0)
        if self.adjust and self.penalty != WEIGHTED_RIDGE:
            raise UserError(f"--adjust needs the weighted ridge. Leave out --penalty {self.penalty}.")


def fit_predictor(
    study: Source,
    output: str | PathLike[str] | None = None,
    *,
    encoder: Any = None,
    genesets: str | PathLike[str] | None = None,
    harmonise: str = FitSettings.harmonise,
    penalty: str = FitSettings.penalty,
    outcome: str = "auto",
    adjust: Sequence[str] | str | None = None,
    cohort: str | None = None,
    group: str | None = None,
    repeats: int | None = None,
    seed: int = FitSettings.seed,
    overwrite: bool = False,
    **reading: Any,
) -> Predictor:
    """Fit a predictor of classes or of a continuous outcome and cross-validate it, as `dr-models fit` does.

    Parameters
    ----------
    study
        Anything that `load_study` takes; or several studies, as a list or a mapping from their names.
    output
        A folder to save it in, with its report. Without it, nothing is written.
    encoder
        Predict from this encoder's latents, not from genes: its folder, or what `load_encoder` returns.
    genesets
        A GMT file, to name the latents or to find the gene sets among a gene model's drivers.
    harmonise
        "sample" standardises each sample over its genes; "none" does not.
    penalty
        "weighted_ridge"; or, for two classes, "lasso", "elastic_net", "ridge" or "selected" among those.
    outcome
        "classes" or "continuous", where the labels are numbers that could be either.
    adjust
        Annotations, such as ["age", "sex"]. The summary then says what expression adds to them.
    cohort
        The annotation that holds each sample's study or batch, or "none". By default it is looked for.
    group
        Take `study` for an index, and train on its studies with this pair_id.
    repeats, seed
        Of the 10-fold cross-validation. By default 5, and fewer above 100 samples.
    overwrite
        Replace an earlier predictor in `output`.
    **reading
        The keywords of `load_study`, such as `labels`, `label` and `classes`.

    Returns
    -------
    Predictor
        As `load_predictor` gives it. Its `summary["cross_validation"]` has the score.
    """
    options, columns = take_options(reading), column_names(adjust)
    settings = FitSettings(str(harmonise), str(penalty), repeats, seed, columns)
    if (label := (options.label or "label").casefold()) in map(str.casefold, columns):
        raise UserError(f"--adjust names '{label}', which is the outcome. Leave it out.")
    folder, sets = (None if path is None else Path(path).expanduser() for path in (output, genesets))
    if folder:
        check_output(folder, overwrite)
    if sets:
        require_file(sets)
    frozen = None if encoder is None else as_frozen(encoder)
    labelled = read_training(study, options, OutcomeOptions(str(outcome), cohort, columns), group, frozen)
    predictor, held_out = fit_labelled(labelled, settings, frozen, sets)
    if folder:
        from dr_models.analysis.predict.report import fit_report  # matplotlib is slow to import

        save_predictor(predictor, folder, held_out, fit_report(predictor, held_out))
    return predictor


def fit_labelled(
    study: LabelledStudy,
    settings: FitSettings,
    encoder: FrozenEncoder | None = None,
    genesets: Path | None = None,
) -> tuple[Predictor, pd.DataFrame]:
    """The predictor, and each sample's mean prediction when it was held out."""
    frame, labels = study.expression, study.labels
    features = Features(list(map(str, frame.columns)), settings.harmonise, encoder)
    covariates, n_patients = None, len(set(study.patients))
    if settings.adjust:
        covariates = checked_covariates(study.annotations, settings.adjust, n_patients, study.id).to_numpy()
    with errors_in(study.id):
        check_class_sizes(_SCHEME, study.y, study.patients, study.classes)
        if len(study.classes) != 2 and settings.penalty != WEIGHTED_RIDGE:
            raise UserError(
                f"--penalty {settings.penalty} needs exactly two classes. Leave it out, or choose two with "
                "--classes A,B."
            )
        trainer = Trainer(features(frame), labels, settings.penalty, covariates)
    names = latent_names(encoder, genesets)

    repeats = settings.repeats or int(np.clip(_ENOUGH_PREDICTIONS // len(frame), 1, _MOST_REPEATS))
    within = held_out = HeldOut.of(trainer, _SCHEME, repeats, settings.seed)
    if is_across := can_hold_out(labels):
        held_out = HeldOut.of(trainer, LEAVE_ONE_OUT, 1, settings.seed)
    prediction = held_out.predictions[EXPRESSION].mean(0)
    fitted, x = trainer.fit(np.arange(len(frame)), np.random.default_rng(settings.seed))
    summary = {
        "study": study.id,
        "n_samples": len(x),
        "n_patients": n_patients,
        "class_sizes": np.bincount(study.y).tolist() if study.classes else [],
        "encoder": encoder.name if encoder else None,
        "n_seen_by_encoder": int(encoder.seen(frame).sum()) if encoder else 0,
        "penalty": fitted.penalty,
        "lambda": fitted.lam,
        "seed": settings.seed,
        "repeats": repeats,
        "scheme": LEAVE_ONE_OUT if is_across else _SCHEME,
        "cross_validation": held_out.scores(),
    }
    if study.cohorts:
        summary["cohorts"] = {
            "column": study.cohorts.column,
            "each": held_out.by_cohort(study.cohorts.names),
            "within": within.scores(),
        }
    if covariates is not None:
        scores = {name: held_out.scores(name) for name in (COVARIATES, BOTH)}
        summary["adjusted"] = {
            "columns": list(settings.adjust),
            **scores,
            "gain": held_out.gain(settings.seed),
        }
    groups = study.y if study.classes else None
    predictor = Predictor.of(
        fitted.model, study.classes, features, frame, x, study.probes, summary, names, groups
    )
    if genesets and not encoder:
        summary["gene_sets"] = enriched_sets(predictor, genesets)
    _announce(predictor)
    label = np.take(study.classes, study.y) if study.classes else study.y
    return predictor, pd.DataFrame({"sample": frame.index, "label": label} | predictor.columns(prediction))


def _announce(predictor: Predictor) -> None:
    summary, n_used = predictor.summary, np.count_nonzero(np.atleast_2d(predictor.model.coef.T).any(0))
    kind = "latents" if predictor.features.encoder else "genes"
    log.info("The %s model uses %d of %d %s.", summary["penalty"], n_used, len(predictor.mean), kind)
    if not n_used:
        log.warning("None of them helped, so every sample will get the same prediction.")
    for caution in cautions(summary):
        log.warning(caution)
