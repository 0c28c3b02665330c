"""A run's report."""

from pathlib import Path
from typing import Any

import pandas as pd

from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.errors import examples
from dr_models.evaluation import biology, figures
from dr_models.evaluation.metrics import Evaluation
from dr_models.evaluation.verdict import against_pca
from dr_models.report.page import Report
from dr_models.report.sentences import listed
from dr_models.storage.files import as_tsv
from dr_models.training.folder import CURVES

_LABELS = {
    "mse": "MSE",
    "mse_log2": "MSE, log2",
    "r_difference_95": "R-difference95th",
    "r_difference_95_floor": "its value for training samples",
    "kl": "KL",
    "active_units": "active units",
    "generated_r_difference_95": "generated R-difference95th",
    "generated_kl": "generated KL",
}
_NO_GAIN = 0.002


def metrics_table(metrics: dict[str, Any]) -> pd.DataFrame:
    sources = {metrics["model"]: metrics, f"PCA ({metrics['pca']['n_latent']})": metrics["pca"]}
    columns = {
        f"{part.replace('_', ' ')}: {name}": source[part]
        for part in metrics["parts"]
        for name, source in sources.items()
    }
    shown = [key for key in _LABELS if key in metrics[metrics["main_part"]]]
    table = pd.DataFrame(columns, dtype=float).reindex(shown)
    return table.rename(index=_LABELS).rename_axis("").reset_index()


def training_verdict(metrics: dict[str, Any]) -> str:
    training = metrics["training"]
    if not _has_gained(metrics):
        return (
            f"Training added nothing: in {training['epochs']} epochs the validation score gained less than "
            f"{_NO_GAIN:.1%} over the initial weights' {training['initial_score']:.4f}."
        )
    changes = [
        f"{label} from {training[f'initial_{key}']:.4f} to {training[f'best_{key}']:.4f} "
        f"({training[f'best_{key}'] / training[f'initial_{key}'] - 1:+.1%})"
        for key, label in {"mse": "MSE", "score": "score"}.items()
        if key == "mse" or training["best_score"] != training["best_mse"]
    ]
    return (
        f"From the initial weights, training took the validation {' and the '.join(changes)}. "
        f"The best epoch was {training['best_epoch']} of {training['epochs']}."
    )


def _has_gained(metrics: dict[str, Any]) -> bool:
    return metrics["training"]["best_score"] < metrics["training"]["initial_score"] * (1 - _NO_GAIN)


def write_report(
    path: Path,
    metrics: dict[str, Any],
    evaluation: Evaluation,
    matrix: SplitMatrix,
    history: list[dict[str, float]],
    details: dict[str, Any],
    is_linear: bool,
) -> None:
    compendium = matrix.survey.compendium
    counts = [len(matrix.indices(part)) for part in (Part.TRAINING, Part.VALIDATION, Part.TEST)]
    source = "simulated data" if "simulated" in compendium.notes else compendium.path.name
    report = Report(
        metrics["name"],
        f"{metrics['model']} with {metrics['n_latent']:,} latents, on {len(matrix.genes):,} genes of "
        f"{source}: {counts[0]:,} training, {counts[1]:,} validation and {counts[2]:,} test samples",
    )
    _summarise(report, metrics, details)
    main, shown = evaluation.model[evaluation.main_part], metrics["parts"][evaluation.main_part]
    if is_linear:
        biology.add_latents(report, path.with_name("encoder"))
    rows, latents = evaluation.mapped
    biology.add_map(report, latents, compendium.samples.iloc[rows])
    if metrics["split"] == "study":
        report.section("New studies, one by one")
        report.table(_new_studies(metrics), "The validation studies helped to pick the checkpoint.")
    report.section("Reconstruction")
    _add_metrics(report, metrics)
    report.figure(
        figures.sample_errors(evaluation, metrics["model"]),
        f"Each sample's MSE over its measured genes, in {shown}.",
    )
    report.section("Correlations between genes")
    if main.differences["r_difference_95"]:
        report.figure(
            figures.correlation_differences(evaluation, metrics["model"]),
            f"How far the correlation of each gene pair is from that in {shown}. R-difference95th is "
            "where a curve crosses the dashed line.",
        )
    else:
        report.warning("Too few samples share measured, varying genes to compare correlations.")
    for part, reasons in evaluation.left_out.items():
        for reason, names in reasons.items():
            if names:
                what = reason.replace("_", " ")
                report.text(f"Left out ({part}): {len(names):,} {what} ({examples(names)}).")
    if "training" in metrics:
        report.section("Learning")
        caption = "Dashed: the best checkpoint. Training losses include any noise added in training."
        report.figure(figures.learning_curves(history, metrics), caption)
    if "runs" in details:
        _describe_ica(report, details)
    report.write(path, {CURVES: as_tsv(pd.DataFrame(history)) if "training" in metrics else None})


def _new_studies(metrics: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(metrics["studies"]).query("part != 'known_studies'")
    table["change"] = (100 * (table["mse"] / table["mse_of_pca"] - 1)).round(1)
    table = table.sort_values(["part", "change"])[
        ["study", "part", "n_samples", "mse", "mse_of_pca", "change"]
    ]
    return table.set_axis(["Study", "Part", "Samples", "MSE", "MSE of PCA", "Against PCA, %"], axis=1)


def _summarise(report: Report, metrics: dict[str, Any], details: dict[str, Any]) -> None:
    if "runs" in details:
        report.text(
            f"Consensus ICA found {details['n_credible']:,} components that more than half of its "
            f"{len(details['runs'])} runs agree on. They explain {details['explained_variance']:.0%} of the "
            "variance that is left once each sample is centred."
        )
    if metrics["model"] in ("cica", "programs"):
        report.text(
            "Such latents are made to be read. PCA is made to reconstruct, and usually does that better."
        )
    if "n_latent_asked" in metrics:
        report.warning(
            f"The training samples cannot support {metrics['n_latent_asked']:,} latents, so it has fewer."
        )
    if sentences := against_pca(metrics):
        report.text(" ".join(sentences))
    if "training" in metrics:
        (report.text if _has_gained(metrics) else report.warning)(training_verdict(metrics))


def _add_metrics(report: Report, metrics: dict[str, Any]) -> None:
    parts = pd.Series(metrics["parts"]).rename(lambda part: f"'{part.replace('_', ' ')}'")
    meanings = " ".join(
        f"{listed(names)} hold{'s' * (len(names) == 1)} {what}."
        for what, names in parts.groupby(parts).groups.items()
    )
    report.table(
        metrics_table(metrics),
        f"{meanings} MSE is in each gene's training variance and counts measured values only. "
        "R-difference95th is the 95th percentile of the change in correlation over all gene pairs; "
        "the row below it compares the training samples with these, which a reconstruction can beat.",
    )


def _describe_ica(report: Report, details: dict[str, Any]) -> None:
    runs = pd.DataFrame(details["runs"])
    report.section("Consensus")
    report.text(
        f"Each run looked for {details['n_whitened']:,} components. Of the credible ones, "
        f"{details['n_single_gene']:,} rest mostly on one gene."
    )
    if n_failed := int((~runs["converged"]).sum()):
        report.warning(f"{n_failed} runs did not converge, and count as having found nothing.")
    report.figure(figures.credibility(details["credibility"]), "The share of runs that found each component.")
    report.table(runs.rename(columns={"index": "run"}), "Convergence of each run.")
