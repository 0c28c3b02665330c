"""Write the example runs and predictor of a new format, on the simulated compendium of format 1.

python tests/stored/make.py tests/stored/2
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np

from dr_models import fit_predictor, load_encoder, read_expression
from dr_models.cli.settings import compose_settings
from dr_models.evaluation.run import evaluate_run
from dr_models.training.run import train

NETWORK = ["model.n_latent=3", "model.batch_size=8", "trainer.max_epochs=2"]
RUNS = {
    "ae": ["model=ae", *NETWORK, "model.n_axes=6"],
    "ae_plain": ["model=ae_plain", *NETWORK, "model.hidden=[4]"],
    "avae": ["model=avae", *NETWORK, "model.n_axes=6", "model.hidden=[4]"],
    "avae_on_genes": ["model=avae", *NETWORK, "model.on_genes=true", "model.hidden=[4]"],
    "cica": ["model=cica", "model.n_components=2", "model.n_runs=3"],
    "pca": ["model=pca", "model.n_latent=3"],
    "programs": ["model=programs", "model.n_latent=4"],
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir()
    shutil.copy(Path(__file__).parent / "1" / "compendium.h5", folder)
    with chdir(folder):
        for name, overrides in RUNS.items():
            common = [f"name={name}", "data.path=compendium.h5", "trainer.accelerator=cpu"]
            train(compose_settings("train", *overrides, *common))
            evaluate_run(run := Path("checkpoints", name), accelerator="cpu")
            latents = load_encoder(run / "encoder").transform(read_expression("compendium.h5")[:8])
            np.savetxt(run / "latents.txt", latents, "%.7f")
            config = run / "config.yaml"
            config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))
            shutil.rmtree(run / "logs")
            for unwanted in ("report.html", ".lock"):
                (run / unwanted).unlink(missing_ok=True)
        study = read_expression("compendium.h5")
        labels = np.where(study.iloc[:, 0] > study.iloc[:, 0].median(), "case", "control")
        predictor = fit_predictor(
            "compendium.h5", "predictor", labels=labels, encoder="checkpoints/ae/encoder"
        )
        predictor.predict(study)[["sample", "p_case"]].to_csv("predictions.tsv", sep="\t", index=False)
        shutil.rmtree(".dr_models_cache")
