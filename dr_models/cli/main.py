"""The `dr-models` command."""

import atexit
import gc
import logging
import sys
from importlib import import_module

import typer

from dr_models.errors import UserError

# Each is the function of that name in dr_models/cli/<name>.py, which imports its workflow only when called.
COMMANDS = (
    "demo",
    "simulate",
    "fetch",
    "prepare",
    "train",
    "evaluate",
    "encode",
    "compare",
    "benchmark",
    "interpret",
    "fit",
    "predict",
    "survival",
    "survival_simulation",
    "explore",
)
HYDRA_COMMANDS = {"train", "evaluate", "benchmark"}
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
    app.callback(help="Train, export and honestly test encoders of gene expression.")(lambda: None)
    for name in COMMANDS:
        command = getattr(import_module(f"dr_models.cli.{name}"), name)
        app.command(context_settings=_PASS_THROUGH if name in HYDRA_COMMANDS else None)(command)
    return app


def show_log() -> None:
    log = logging.getLogger("dr_models")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


def main(command: str | None = None) -> None:
    """Run `command`, or the one named on the command line; a user's mistake ends without a traceback."""
    show_log()
    # Searching what torch's import creates for garbage would take a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        typer.main.get_command(build_app())([command, *sys.argv[1:]] if command else None, "dr-models")
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
