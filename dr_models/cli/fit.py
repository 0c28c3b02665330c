"""`dr-models fit`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions
from dr_models.errors import UserError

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
    from dr_models.analysis.predict.fit import Settings, fit_predictor
    from dr_models.analysis.predict.folder import check_output, save_predictor
    from dr_models.benchmark.studies import read_labelled
    from dr_models.encoder.frozen import FrozenEncoder

    check_output(output, overwrite)
    if genesets and not encoder:
        raise UserError("--genesets names an encoder's latents. Give --encoder too, or leave it out.")
    frozen = FrozenEncoder(encoder) if encoder else None
    labelled = read_labelled(study, options, trained=frozen)
    settings = Settings(str(harmonise), str(penalty), repeats, seed)
    chosen_probes = {**(frozen.probes if frozen else {}), **labelled.probes}
    predictor, held_out = fit_predictor(labelled, settings, frozen, genesets, chosen_probes)
    save_predictor(predictor, held_out, output)
    echo(f"Cross-validated on {len(held_out)} samples: {in_words(predictor.summary['cross_validation'])}.")
    log.info("The predictor is in %s. Expect a lower score on another cohort.", output)
