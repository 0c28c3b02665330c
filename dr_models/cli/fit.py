"""`dr-models fit`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from dr_models.cli.options import Adjust, Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions

log = logging.getLogger(__name__)


class Harmonise(StrEnum):
    SAMPLE = "sample"
    NONE = "none"


class Penalty(StrEnum):
    WEIGHTED_RIDGE = "weighted_ridge"
    SELECTED = "selected"
    LASSO = "lasso"
    ELASTIC_NET = "elastic_net"
    RIDGE = "ridge"


class Outcome(StrEnum):
    AUTO = "auto"
    CLASSES = "classes"
    CONTINUOUS = "continuous"


@reads_study()
def fit(
    study: StudyFiles,
    output: Output,
    encoder: Annotated[
        Path | None, Option(help="Predict from this encoder's latents, not from genes.")
    ] = None,
    genesets: Annotated[
        Path | None, Option(help="A GMT file, to name the latents or the genes' sets.")
    ] = None,
    harmonise: Annotated[Harmonise, Option(help="Standardise each sample, or not.")] = Harmonise.SAMPLE,
    penalty: Annotated[
        Penalty, Option(help="The lasso gives a short signature; selected picks one of the last three.")
    ] = Penalty.WEIGHTED_RIDGE,
    repeats: Annotated[
        int | None, Option(min=1, help="Of the 10-fold cross-validation. [default: up to 5]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the folds.")] = 0,
    outcome: Annotated[Outcome, Option(help="What labels that are numbers mean.")] = Outcome.AUTO,
    adjust: Adjust = None,
    cohort: Annotated[
        str | None, Option(help="The column of studies or batches, or none. [default: study, batch...]")
    ] = None,
    group: Annotated[str | None, Option(help="Train on the studies of an index with this pair_id.")] = None,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Fit a predictor of classes or of a number, cross-validate it, and save it as a folder for `predict`.

    With several studies or batches, each is held out in turn.

    \b
    Examples:
      dr-models fit study.tsv --labels labels.tsv -o predictor/
      dr-models fit study.h5ad --label disease --classes healthy,arthritis -o predictor/
      dr-models fit first.h5 second.h5 third.h5 --adjust age,sex -o predictor/
      dr-models fit study.tsv --labels labels.tsv --encoder checkpoints/my-ica/encoder -o predictor/
    """
    from dr_models.analysis.predict.fit import fit_predictor
    from dr_models.analysis.predict.wording import findings

    summary = fit_predictor(
        study,
        output,
        encoder=encoder,
        genesets=genesets,
        harmonise=harmonise,
        penalty=penalty,
        outcome=outcome,
        adjust=adjust,
        cohort=cohort,
        group=group,
        repeats=repeats,
        seed=seed,
        overwrite=overwrite,
        **vars(options),
    ).summary
    echo("\n".join(findings(summary)))
    log.info("The predictor is in %s, with report.html. Expect a lower score on another cohort.", output)
