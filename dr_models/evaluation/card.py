"""An encoder's model card. Users add to it, so one that they have edited is never replaced."""

import logging
from pathlib import Path
from typing import Any

from dr_models import __version__
from dr_models.data.coverage import genes_needed
from dr_models.report.markdown import escaped
from dr_models.storage.disk import checksum, writing
from dr_models.storage.files import write_text

log = logging.getLogger(__name__)

_TEMPLATE = Path(__file__).with_name("model_card.md")
_CARD, _SPARE = "README.md", "README.generated.md"
_SPLITS = {
    "study": "other studies were held out",
    "sample": "other samples of these were held out",
    "none": "none was held out",
}
_SEAL = "\n[//]: # (As generated: "  # a Markdown comment


def write_card(folder: Path, facts: dict[str, Any], metrics: dict[str, Any] | None = None) -> None:
    text = _TEMPLATE.read_text(encoding="utf-8").format(
        **{key: escaped(facts[key]) for key in ("name", "model")},
        split=_SPLITS[facts["split"]],
        scale=_scale(facts),
        **{key: facts[key] for key in ("n_samples", "n_studies")},
        version=__version__,
        n_genes=len(facts["genes"]),
        n_latent=facts["architecture"]["n_latent"],
        n_needed=genes_needed(len(facts["genes"])),
        simulated="simulated " * facts["simulated"],
        figures=_figures(metrics) if metrics else "",
    )
    path = folder / (_SPARE if _is_edited(folder / _CARD) else _CARD)
    if not _is_edited(path):
        with writing(path):
            write_text(path, _sealed(text))
    if metrics and path.name == _SPARE:
        log.warning("%s may have been edited, so it stays. The new model card is %s.", folder / _CARD, _SPARE)


def _scale(facts: dict[str, Any]) -> str:
    if facts["quantiles"]:
        return "It uses only the order of a sample's values, so any increasing scale will do."
    return "It takes log2 expression; the training values ran from {low:.3g} to {high:.3g}.".format(
        **facts["value_range"]
    )


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{checksum(text.encode())})\n"


def _is_edited(path: Path) -> bool:
    if not path.exists():
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    return text != _sealed(text.partition(_SEAL)[0])


def _figures(metrics: dict[str, Any]) -> str:
    part = metrics["main_part"]
    lines = [
        f"## Reconstruction of {metrics['parts'][part]}\n",
        "| | MSE, standardised | MSE, log2 | R-difference95th |",
        "|---|---|---|---|",
    ]
    for label, figures in {
        "This encoder": metrics[part],
        "PCA of equal size": metrics["pca"][part],
    }.items():
        values = (figures[name] for name in ("mse", "mse_log2", "r_difference_95"))
        lines.append(
            f"| {label} | {' | '.join('' if value is None else f'{value:.4f}' for value in values)} |"
        )
    return "\n".join(lines) + "\n\n"
