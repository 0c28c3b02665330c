"""`dr-models predict`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions
from dr_models.storage.files import check_output_file, check_table_name, write_json, write_table

log = logging.getLogger(__name__)


@reads_study()
def predict(
    predictor: Annotated[Path, Argument(help="The folder that `fit` wrote.")],
    study: StudyFiles,
    output: Output,
    drivers: Annotated[int, Option(min=0, help="How many latents or genes to list for each sample.")] = 5,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Give each sample's class probabilities, and the features that drove them, as TSV, CSV or Parquet.

    With --labels or --label, the predictions are also scored.

    \b
    Example:
      dr-models predict predictor/ new.tsv --labels new-labels.tsv -o predictions.tsv
    """
    from dr_models.analysis.predict.apply import in_words, known_labels, predict_study, score_predictions
    from dr_models.analysis.predict.folder import load_predictor
    from dr_models.data.sources import as_paths
    from dr_models.data.study import StudyReader

    score_path = output.with_suffix(".score.json")
    for path in (output, score_path):
        check_output_file(path, overwrite, *as_paths(study), *options.files)
    check_table_name(output)
    fitted = load_predictor(predictor)
    reader = StudyReader(study, options, fitted)
    truth = (
        known_labels(reader, fitted.classes) if options.labels or options.label or options.classes else None
    )
    table = predict_study(fitted, reader, drivers)
    score_path.unlink(missing_ok=True)  # it belongs to the predictions that are being replaced
    if truth is not None:
        table.insert(1, "label", truth)
        scores = score_predictions(table, fitted.classes)
        write_json(score_path, scores)
        echo(f"On {scores['n_scored']} new labelled samples: {in_words(scores)}.")
    write_table(output, table.round(8))
    log.info("Wrote the predictions for %d samples to %s.", len(table), output)
