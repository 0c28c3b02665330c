"""Write the example runs and predictors of a new format, on the simulated compendium of format 1.

python tests/stored/make.py tests/stored/2
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models import fit_predictor, load_encoder, load_predictor, read_expression
from dr_models.analysis.survival.cohort import Columns, read_cohort
from dr_models.analysis.survival.run import run_survival
from dr_models.analysis.survival.validation import SurvivalSettings
from dr_models.cli.settings import compose_settings
from dr_models.data.options import StudyOptions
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
    "programs": ["model=programs", "model.n_latent=4", "data.quantiles=true"],
}


def write_predictors():
    """One of each kind of outcome, and what each predicts."""
    study = read_expression("compendium.h5")
    gene = study.iloc[:, -1]
    two = np.where(gene > gene.median(), "case", "control")
    fit_predictor("compendium.h5", "predictor", labels=two, encoder="checkpoints/ae/encoder")
    fit_predictor(
        "compendium.h5", "predictor-classes", labels=pd.qcut(gene, 3, ["a", "b", "c"]), cohort="none"
    )
    fit_predictor("compendium.h5", "predictor-continuous", labels=gene)
    times = pd.DataFrame({"time": np.exp(gene - gene.mean()), "status": 1})
    cohort = read_cohort("compendium.h5", StudyOptions(times, patient="none"), Columns())
    run_survival(cohort, 1, SurvivalSettings(n_genes=5, n_trees=0, jobs=1), Path("predictor-survival"))
    for folder in Path().glob("predictor*"):
        table = load_predictor(folder).predict(study).filter(regex="^(sample|predicted|risk|p_.*)$")
        table.to_csv(folder.name.replace("predictor", "predictions") + ".tsv", sep="\t", index=False)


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
            for unwanted in (".lock", "learning_curves.tsv"):
                (run / unwanted).unlink(missing_ok=True)
        write_predictors()
        for unwanted in [*Path().rglob("report-figures"), *Path().rglob("logs"), ".dr_models_cache"]:
            shutil.rmtree(unwanted)
        for report in Path().rglob("report.html"):
            report.unlink()
