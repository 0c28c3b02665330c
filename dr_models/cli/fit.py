"""`dr-models fit`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions

log = logging.getLogger(__name__)


class Harmonise(StrEnum):
    SAMPLE = "sample"
    NONE = "none"


class Penalty(StrEnum):
    SELECTED = "selected"
    LASSO = "lasso"
    ELASTIC_NET = "elastic_net"
    RIDGE = "ridge"


@reads_study()
def fit(
    study: StudyFiles,
    output: Output,
    encoder: Annotated[
        Path | None, Option(help="Predict from this encoder's latents, not from genes.")
    ] = None,
    genesets: Annotated[Path | None, Option(help="A GMT file, to name the latents.")] = None,
    harmonise: Annotated[Harmonise, Option(help="Standardise each sample, or not.")] = Harmonise.SAMPLE,
    penalty: Annotated[
        Penalty, Option(help="Selected by inner cross-validation, or fixed.")
    ] = Penalty.SELECTED,
    repeats: Annotated[int, Option(min=1, help="Of the 10-fold cross-validation.")] = 5,
    seed: Annotated[int, Option(min=0, help="Seeds the folds.")] = 0,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Fit a predictor of two classes, cross-validate it, and save it as a folder for `predict`.

    \b
    Examples:
      dr-models fit study.tsv --labels labels.tsv -o predictor/
      dr-models fit study.h5ad --label disease --classes healthy,arthritis -o predictor/
      dr-models fit study.tsv --labels labels.tsv --encoder checkpoints/my-ica/encoder -o predictor/
    """
    from dr_models.analysis.predict.apply import in_words
    from dr_models.analysis.predict.fit import fit_predictor

    summary = fit_predictor(
        study,
        output,
        encoder=encoder,
        genesets=genesets,
        harmonise=harmonise,
        penalty=penalty,
        repeats=repeats,
        seed=seed,
        overwrite=overwrite,
        **vars(options),
    ).summary
    echo(f"Cross-validated on {summary['n_samples']} samples: {in_words(summary['cross_validation'])}.")
    log.info("The predictor is in %s. Expect a lower score on another cohort.", output)
