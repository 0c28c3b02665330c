"""Consensus ICA. The scikit-learn estimator is in `estimator`, so that this imports without it."""

from dr_models.numerics.ica.consensus_ica import IcaResult, NoCredibleComponent, consensus_ica
from dr_models.numerics.ica.runs import RunRecord
from dr_models.numerics.ica.settings import IcaSettings

__all__ = ["IcaResult", "IcaSettings", "NoCredibleComponent", "RunRecord", "consensus_ica"]
