"""Train, export and honestly test encoders of gene expression."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `dr-models --help` does not wait for torch.
_HOMES = {
    "load_study": "data.study",
    "read_expression": "data.readers",
    "prepare_compendium": "compendium.prepare.build",
    "run_benchmark": "benchmark.run",
    "fit_predictor": "analysis.predict.fit",
    "compare_groups": "analysis.compare.run",
    "load_encoder": "encoder.transformer",
    "load_predictor": "analysis.predict.folder",
    "r_difference_95": "numerics.correlation",
    "ConsensusICA": "numerics.ica.estimator",
    "LogisticPathCV": "numerics.logistic.estimator",
    "WeightedRidgeClassifier": "phenotype.estimator",
    "LOL": "numerics.projections",
    "LowRankCCA": "numerics.projections",
    "cox_wald": "numerics.cox",
    "SupervisedPCA": "analysis.survival.reducers",
    "SupervisedNeuralPCA": "analysis.survival.reducers",
    "permanova": "numerics.permanova",
    "train_encoder": "api",
    "export_encoder": "evaluation.export",
    "CompendiumDataModule": "compendium.datamodule",
    "Autoencoder": "models.ae",
    "PlainAutoencoder": "models.ae_plain",
    "AdversarialVAE": "models.avae",
    "ConsensusICAModel": "models.cica",
    "PCAModel": "models.pca",
    "ProgramsModel": "models.programs",
    "GradientModel": "models.gradient",
    "Network": "networks.base",
    "register_network": "networks.registry",
    "UserError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
