"""What a benchmark does, checked before any work starts. conf/benchmark.yaml explains each setting."""

from collections.abc import Sequence
from dataclasses import dataclass

from dr_models import checks
from dr_models.errors import UserError
from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.harmonise import HARMONISATIONS
from dr_models.phenotype.penalties import WEIGHTED_RIDGE

REPRESENTATIONS = ("gene", "pca", "cica", "lol", "cca")
PENALTIES = ("none", "lasso", "elastic_net", "ridge", WEIGHTED_RIDGE)
SCHEMES = ("train90", "train20")
PAIR = "pair"  # the scheme that trains on one study and tests on another
BATCHES = "batches"  # holds out each of the studies or batches within one file
TRANSFERS = (PAIR, LEAVE_ONE_OUT)  # the second trains on all of a group's studies but one
ACROSS = (*TRANSFERS, BATCHES)


@dataclass(frozen=True)
class BenchmarkSettings:
    representations: Sequence[str] = REPRESENTATIONS
    penalties: Sequence[str] = PENALTIES
    schemes: Sequence[str] = SCHEMES
    pairs: bool = True
    n_repeats: int = 200
    n_permutations: int = 200
    protocol: str = "nested"
    harmonise: str = "sample"
    lol_components: int = 10
    ica_components: int | float = 1.0
    ica_runs: int = 50
    ica_standardise: bool = False
    seed: int = 0
    leave_one_out: bool = True

    def __post_init__(self) -> None:
        lists = {"representations": REPRESENTATIONS, "penalties": PENALTIES, "schemes": SCHEMES}
        for name, choices in lists.items():
            given = getattr(self, name)
            given = given if isinstance(given, list | tuple) else [given]
            for value in given:
                checks.choice(name, value, choices)
            object.__setattr__(self, name, tuple(choice for choice in choices if choice in given))
        if not self.penalties:
            raise UserError(f"penalties is empty. Name at least one of {', '.join(PENALTIES)}.")
        checks.choice("protocol", self.protocol, ("nested", "paper"))
        checks.choice("harmonise", self.harmonise, HARMONISATIONS)
        for name in ("pairs", "leave_one_out", "ica_standardise"):
            checks.choice(name, getattr(self, name), (True, False))
        lowest = {"n_repeats": 1, "n_permutations": 0, "lol_components": 1, "ica_runs": 1, "seed": 0}
        for name, least in lowest.items():
            checks.whole(name, getattr(self, name), least)
        size = self.ica_components
        if not ((type(size) is int and size > 0) or (type(size) is float and 0 < size <= 1)):
            raise UserError(f"ica_components is {size!r}. Give a count, or a share of variance up to 1.0.")

    @property
    def as_published(self) -> bool:
        return self.protocol == "paper"
