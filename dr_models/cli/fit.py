"""`dr-models fit`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from dr_models.cli.options import Orientation, Output, Overwrite, Probes, Scale, ScaleChoice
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


def fit(
    study: Annotated[Path, Argument(help="An expression file.")],
    output: Output,
    labels: Annotated[
        Path | None,
        Option(help="Columns sample, label and optionally patient. [default: <study>.samples.tsv]"),
    ] = None,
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
    probes: Probes = None,
    orientation: Orientation = None,
    scale: Scale = ScaleChoice.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Fit a predictor of two classes, cross-validate it, and save it as a folder for `predict`.

    \b
    Examples:
      dr-models fit study.tsv --labels labels.tsv -o predictor/
      dr-models fit study.tsv --labels labels.tsv --encoder checkpoints/my-ica/encoder -o predictor/
    """
    from dr_models.analysis.predict.apply import in_words
    from dr_models.analysis.predict.fit import Settings, fit_predictor
    from dr_models.analysis.predict.folder import check_output, save_predictor
    from dr_models.benchmark.studies import label_study
    from dr_models.data.labels import read_label_table
    from dr_models.data.readers import ExpressionFile
    from dr_models.encoder.frozen import FrozenEncoder

    check_output(output, overwrite)
    if genesets and not encoder:
        raise UserError("--genesets names an encoder's latents. Give --encoder too, or leave it out.")
    labels = labels or _labels_beside(study)
    frozen = FrozenEncoder(encoder) if encoder else None
    file = ExpressionFile(study, probes, orientation, *((frozen.genes, frozen.probes) if frozen else ()))
    labelled = label_study(file, scale, read_label_table(labels), labels)
    settings = Settings(str(harmonise), str(penalty), repeats, seed)
    chosen_probes = {**(frozen.probes if frozen else {}), **file.probes}
    predictor, held_out = fit_predictor(labelled, settings, frozen, genesets, chosen_probes)
    save_predictor(predictor, held_out, output)
    echo(f"Cross-validated on {len(held_out)} samples: {in_words(predictor.summary['cross_validation'])}.")
    log.info("The predictor is in %s. Expect a lower score on another cohort.", output)


def _labels_beside(study: Path) -> Path:
    from dr_models.data.annotations import SAMPLES_SUFFIX, study_id

    path = study.with_name(study_id(study) + SAMPLES_SUFFIX)
    if not path.is_file():
        raise UserError(f"There is no {path}. Give --labels a table with the columns sample and label.")
    return path
