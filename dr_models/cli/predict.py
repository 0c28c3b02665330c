"""`dr-models predict`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.cli.survival import EventValues
from dr_models.data.options import StudyOptions
from dr_models.errors import UserError
from dr_models.storage.files import check_output_file, check_table_name, write_json, write_table

log = logging.getLogger(__name__)


@reads_study(labels="--clinical")
def predict(
    predictor: Annotated[Path, Argument(help="The folder that `fit` or `survival` wrote.")],
    study: StudyFiles,
    output: Output,
    drivers: Annotated[int, Option(min=0, help="How many latents or genes to list for each sample.")] = 5,
    reference: Annotated[
        Path | None, Option(help="A table with the labels of a few of these samples, to reset the threshold.")
    ] = None,
    prevalence: Annotated[
        str | None, Option(help="A class's share of these samples, to reset the threshold: tumour=0.3.")
    ] = None,
    any_tissue: Annotated[
        bool, Option("--any-tissue", help="Predict samples of another tissue too.")
    ] = False,
    time: Annotated[
        str | None, Option(help="The column of follow-up times, to score a survival model.")
    ] = None,
    event: Annotated[str | None, Option(help="The column that tells events from censoring.")] = None,
    event_value: EventValues = None,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Give each sample's prediction and the features that drove it, as TSV, CSV or Parquet, with a report.

    With --labels or --label, the predictions are also scored.

    \b
    Examples:
      dr-models predict predictor/ new.tsv --labels new-labels.tsv -o predictions.tsv
      dr-models predict predictor/ new.tsv --prevalence tumour=0.3 -o predictions.tsv
      dr-models predict survival/ new.tsv --clinical new-survival.csv --time time --event status -o risks.tsv
    """
    from dr_models.analysis.predict import apply
    from dr_models.analysis.predict.folder import load_predictor
    from dr_models.analysis.predict.predictor import SURVIVAL
    from dr_models.analysis.predict.report import prediction_report
    from dr_models.analysis.predict.wording import on_new_samples
    from dr_models.data.sources import as_paths
    from dr_models.data.study import StudyReader

    inputs = (*as_paths(study), *options.files, reference)
    check_output_file(output, overwrite, *inputs)
    check_table_name(output)
    score_path, report_path = output.with_suffix(".score.json"), output.with_suffix(".report.html")
    for path in (score_path, report_path):
        check_output_file(path, overwrite, *inputs)
    fitted, truth = load_predictor(predictor), {}
    if fitted.outcome != SURVIVAL and (time or event or event_value):
        raise UserError(f"{predictor} is no survival model, so it takes no --time or --event.")
    if fitted.outcome == SURVIVAL and (time or event or (options.labels and not options.classes)):
        from dr_models.analysis.survival.outcome import Columns, read_outcomes

        columns = Columns(time or fitted.summary["time"], event or fitted.summary["event"], event_value)
        reader = StudyReader(study, options, fitted, [columns.time, columns.event])
        truth["time"], truth["event"], _ = read_outcomes(reader, columns)
    else:
        reader = StudyReader(study, options, fitted)
        if fitted.outcome != SURVIVAL and (options.labels or options.label or options.classes):
            truth = apply.known_outcomes(reader, fitted)
    table = apply.predict_study(fitted, reader, drivers, reference, prevalence, any_tissue)
    for place, (name, values) in enumerate(truth.items(), 1):
        table.insert(place, name, values)
    scores = apply.score_predictions(table, fitted) if truth else None
    threshold = "reference samples" if reference else f"the prevalence {prevalence}" if prevalence else ""
    report = prediction_report(fitted, table, reader.name, scores, threshold)
    score_path.unlink(missing_ok=True)  # it belongs to the predictions that are being replaced
    if scores:
        write_json(score_path, scores)
        echo(on_new_samples(scores))
    write_table(output, table.round(8))
    report.write(report_path)
    log.info("Wrote the predictions for %d samples to %s, and %s.", len(table), output, report_path)
