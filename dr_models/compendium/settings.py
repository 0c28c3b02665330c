"""The settings under `data`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dr_models import checks
from dr_models.errors import UserError


@dataclass(frozen=True)
class DataSettings:
    """CompendiumDataModule explains each. Paths are made absolute, so a run resumes from any folder."""

    path: Path | None = None
    split: str = "auto"
    validation: float = 0.15
    test: float = 0.15
    seed: int = 0
    exclude_studies: Sequence[str] = ()
    quantiles: bool = False
    stream: bool | str = "auto"
    cache: Path = Path(".dr_models_cache")

    def __post_init__(self) -> None:
        checks.whole("data.seed", self.seed, 0)
        checks.choice("data.split", self.split, ("auto", "sample", "study"))
        checks.choice("data.quantiles", self.quantiles, (True, False))
        checks.choice("data.stream", self.stream, ("auto", True, False))
        shares = {"data.validation": self.validation, "data.test": self.test}
        if sum(checks.number(name, share, zero=True, below=1) for name, share in shares.items()) >= 1:
            raise UserError("data.validation and data.test leave no training samples. Lower them.")
        if not self.cache:
            raise UserError("data.cache is empty. Give a folder for what runs share.")
        object.__setattr__(self, "exclude_studies", tuple(sorted(set(checks.texts(self.exclude_studies)))))
        for name in ("path", "cache"):
            object.__setattr__(self, name, checks.path(getattr(self, name)))
