"""What a user can choose about consensus ICA."""

from dataclasses import dataclass
from numbers import Integral, Real

from dr_models.errors import UserError
from dr_models.numerics.ica.solvers import SOLVERS


@dataclass(frozen=True)
class IcaSettings:
    n_components: int | float = 0.9  # a count, or a share of the variance (1.0 for all of it)
    n_runs: int = 25
    seed: int = 0
    solver: str = "lbfgs"
    max_iter: int = 1000  # passes over the data in one attempt at a run
    tol: float = 1e-4

    def __post_init__(self) -> None:
        size = self.n_components
        if not (_is_count(size, 1) or (_is_fraction(size) and size <= 1)):
            raise UserError(
                f"n_components is {size!r}. Give a whole number of components, "
                "or a share of the variance such as 0.9 (1.0 for all of it)."
            )
        for name, least in (("n_runs", 1), ("max_iter", 1), ("seed", 0)):
            if not _is_count(value := getattr(self, name), least):
                raise UserError(f"{name} is {value!r}. Give a whole number, at least {least}.")
            object.__setattr__(self, name, int(value))
        if self.solver not in tuple(SOLVERS):
            raise UserError(f"solver is {self.solver!r}. Choose {' or '.join(SOLVERS)}.")
        if not (_is_fraction(self.tol) and self.tol < 1):
            raise UserError(f"tol is {self.tol!r}. Give a number between 0 and 1, such as 1e-4.")
        # NumPy's numbers become Python's, whose type tells a count from a share.
        object.__setattr__(self, "n_components", int(size) if _is_count(size, 1) else float(size))
        object.__setattr__(self, "tol", float(self.tol))


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and float(value) > 0
