"""The settings under `rank_by`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dr_models import checks
from dr_models.phenotype.harmonise import HARMONISATIONS
from dr_models.training.settings import Result, TrainSettings


@dataclass(frozen=True)
class RankBy:
    """Keeps labelled studies out of training, and scores the encoder on them against the genes."""

    studies: Path | None = None  # an index, as for the benchmark
    only: Sequence[str] = ()  # ids from the index; empty for all that have labels
    n_repeats: int = 5
    harmonise: str = "sample"  # across paired studies

    def __post_init__(self) -> None:
        checks.whole("rank_by.n_repeats", self.n_repeats)
        checks.choice("rank_by.harmonise", self.harmonise, HARMONISATIONS)
        object.__setattr__(self, "studies", checks.path(self.studies))
        object.__setattr__(self, "only", tuple(checks.texts(self.only)))

    def train_and_score(self, settings: TrainSettings, train: Callable[[TrainSettings], Result]) -> Result:
        from dr_models.sweeps.transfer import train_and_score  # the benchmark takes seconds to import

        return train_and_score(self, settings, train)
