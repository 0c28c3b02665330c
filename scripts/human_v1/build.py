"""Build the encoder human-v1: python scripts/human_v1/build.py DATA OUTPUT

DATA holds, at any depth, <study>.h5 for each study of studies.tsv. The recipe is `recipe=transfer`; this
script adds what a built-in encoder needs: half precision, the programs' labels, and a card with credits.
"""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from dr_models import prepare_compendium, train_encoder
from dr_models.analysis.interpret.weights import gene_weights
from dr_models.cli.main import show_log
from dr_models.data.coverage import genes_needed
from dr_models.encoder import activity
from dr_models.encoder.folder import write_encoder
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.imports import HUMAN_V1
from dr_models.storage.files import check_output_folder, write_text
from dr_models.training.folder import RunFolder

HERE = Path(__file__).resolve().parent
STUDIES = pd.read_csv(HERE / "studies.tsv", sep="\t", keep_default_na=False)


def labels(encoder: FrozenEncoder) -> dict[str, str]:
    """A label goes to the program whose top 25 genes have most of its markers, if they have over half."""
    top = gene_weights(encoder).rank(axis=1, ascending=False) <= 25
    found = {}
    for label, markers in pd.read_csv(HERE / "labels.tsv", sep="\t").to_numpy():
        shares = top.reindex(columns=markers.split(), fill_value=False).mean(axis=1)
        if shares.max() > 0.5:
            found.setdefault(shares.idxmax(), label)
    return {latent: found[latent] for latent in encoder.latent_names if latent in found}


def pack(trained: FrozenEncoder, output: Path) -> None:
    run = RunFolder(trained.folder.parent)
    best, config, seen = run.load("best"), trained.config, run.training_samples()
    network, scaler = best.network(), best.scaling().scaler
    config = {key: value for key, value in config.items() if key not in ("format_version", "checksums")}
    config |= {"labels": labels(trained), "studies": dict(STUDIES[["study", "tissue"]].to_numpy())}
    scaler.loadings = scaler.loadings.half()
    files = {activity.FILE: (trained.folder / activity.FILE).read_bytes()}
    write_encoder(output, config, network.half(), scaler, seen, files)
    rows = [STUDIES.columns.str.capitalize(), ["---"] * STUDIES.shape[1], *STUDIES.to_numpy()]
    card = (
        (HERE / "card.md")
        .read_text(encoding="utf-8")
        .format(
            n_latent=network.n_latent,
            n_labelled=len(config["labels"]),
            n_genes=len(trained.genes),
            n_needed=genes_needed(len(trained.genes)),
            n_samples=len(seen.ids),
            n_studies=len(STUDIES),
            studies="\n".join(f"| {' | '.join(row)} |" for row in rows),
        )
    )
    write_text(output / "README.md", card)


def main(data: Path, output: Path) -> None:
    check_output_folder(output, overwrite=False)
    files = {path.stem: path for path in data.rglob("*.h5")}
    if absent := sorted(set(STUDIES["study"]) - files.keys()):
        sys.exit(f"{data} lacks {', '.join(absent)}.")
    with TemporaryDirectory() as work, chdir(work):
        prepare_compendium([files[study] for study in STUDIES["study"]], "human.h5", min_share=0.5)
        pack(train_encoder("human.h5", name=HUMAN_V1, recipe="transfer").frozen, output)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    show_log()
    main(*(Path(word).resolve() for word in sys.argv[1:]))
