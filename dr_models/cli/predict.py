"""`dr-models predict`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from dr_models.cli.options import Orientation, Output, Overwrite, Probes, Scale, ScaleChoice
from dr_models.files import check_output_file, write_json, write_table

log = logging.getLogger(__name__)


def predict(
    predictor: Annotated[Path, Argument(help="The folder that `fit` wrote.")],
    study: Annotated[Path, Argument(help="An expression file of one sample or more.")],
    output: Output,
    labels: Annotated[Path | None, Option(help="Columns sample and label, to score the predictions.")] = None,
    drivers: Annotated[int, Option(min=0, help="How many latents or genes to list for each sample.")] = 5,
    probes: Probes = None,
    orientation: Orientation = None,
    scale: Scale = ScaleChoice.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Give each sample's class probabilities, and the latents or genes that drove them, as TSV or CSV.

    \b
    Example:
      dr-models predict predictor/ new.tsv --labels new-labels.tsv -o predictions.tsv
    """
    score_path = output.with_suffix(".score.json")
    for path in (output, score_path):
        check_output_file(path, overwrite, study, labels, probes)
    from dr_models.analysis.predict.apply import in_words, predict_file, read_labels, score_predictions
    from dr_models.analysis.predict.folder import load_predictor
    from dr_models.data.readers import ExpressionFile

    fitted = load_predictor(predictor)
    file = ExpressionFile(study, probes, orientation, fitted.features.genes, fitted.probes)
    truth = read_labels(labels, file.samples, fitted.classes) if labels else None
    table = predict_file(fitted, file, scale, drivers)
    score_path.unlink(missing_ok=True)  # it belongs to the predictions that are being replaced
    if truth is not None:
        table.insert(1, "label", truth)
        scores = score_predictions(table, fitted.classes)
        write_json(score_path, scores)
        echo(f"On {scores['n_scored']} new labelled samples: {in_words(scores)}.")
    write_table(output, table.round(8))
    log.info("Wrote the predictions for %d samples to %s.", len(table), output)
