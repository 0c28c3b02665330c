"""What the two GPU scripts share: checks, and parts that fail without stopping the later ones."""

import sys
import traceback
from collections.abc import Callable
from functools import wraps

import torch
from measure import run_parts, timed

failures: list[str] = []


def check(what: str, found: float, most: float) -> None:
    print(f"{'ok' if found <= most else 'FAILED':6} {what}: {found:.3g} (at most {most:.3g})", flush=True)
    if not found <= most:
        failures.append(what)


def run_on_gpu(*parts: Callable[[], None]) -> None:
    """As `run_parts`; the exit status says whether all went well."""
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA GPU, and torch finds none.")
    print(f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, torch {torch.__version__}")
    run_parts(*map(_carrying_on, parts))
    if failures:
        sys.exit(f"Failed: {'; '.join(failures)}")


def _carrying_on(part: Callable[[], None]) -> Callable[[], None]:
    @wraps(part)
    def run() -> None:
        print(f"\n{part.__name__}: {part.__doc__}", flush=True)
        try:
            print(f"{part.__name__} took {timed(part)[0]:.0f} s", flush=True)
        except Exception:
            traceback.print_exc()
            failures.append(part.__name__)

    return run
