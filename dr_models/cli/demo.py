"""`dr-models demo`."""

import logging
import shlex
from contextlib import chdir
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from dr_models.errors import UserError

log = logging.getLogger(__name__)

STEPS = """\
simulate --samples 3000 --genes 2000 --programs 24 -o simulated.h5
train model=ae data.path=simulated.h5 name=ae model.n_latent=25 trainer.max_epochs=40
evaluate run=checkpoints/ae
train model=cica data.path=simulated.h5 name=ica model.n_components=48
evaluate run=checkpoints/ica
benchmark studies=simulated-studies/index.tsv encoders=[checkpoints/ae/encoder,checkpoints/ica/encoder] \
representations=[gene] penalties=[lasso,ridge] n_repeats=3 n_permutations=0 n_jobs=1 out=benchmark
interpret checkpoints/ica/encoder --genesets simulated-studies/programs.gmt -o interpretation
compare simulated-studies/strong-a.h5 --encoder checkpoints/ica/encoder \
--genesets simulated-studies/programs.gmt -o comparison
fit simulated-studies/strong-a.h5 -o predictor
predict predictor simulated-studies/strong-b.h5 -o predictions.tsv
"""


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new folder; demo, or demo-2 and so on, if left out."),
    ] = None,
) -> None:
    """Run the whole job on simulated data: train, evaluate, benchmark, interpret, compare and fit.

    \b
    Example:
      dr-models demo
    """
    from dr_models.cli.main import build_app

    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = (output or next(name for name in names if not name.exists())).absolute()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Give -o the name of a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        for step in map(str.split, STEPS.splitlines()):
            log.info("\n$ dr-models %s", shlex.join(step))
            typer.main.get_command(build_app()).main(step, "dr-models", standalone_mode=False)
    print("\nDone. Open these reports in a browser:")
    for name in (
        "checkpoints/ae",
        "checkpoints/ica",
        "benchmark",
        "interpretation",
        "comparison",
        "predictor",
    ):
        print(f"  {folder / name / 'report.html'}")
