"""Finding what lies outside the package: conf/, the built-in encoders, and a user's own code.

The name of such code always comes from the user, never from a stored file.
"""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from dr_models.errors import UserError

_PACKAGE = Path(__file__).resolve().parent
# conf/ and checkpoints/ lie beside the package in a checkout, and inside it in a wheel.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _HOME / "conf"
HUMAN_V1 = "human-v1"
BUILT_IN_ENCODERS = {HUMAN_V1: _HOME / "checkpoints" / HUMAN_V1}


def import_named(setting: str, name: str) -> Any:
    """The module or class with this dotted name, which may lie in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{setting} is {name}, which cannot be imported ({error}). Give a dotted name, such as "
            "my_file.MyClass for a my_file.py in the current folder or on PYTHONPATH."
        ) from error


def import_class(setting: str, name: str | type, base: type) -> type:
    found = name if isinstance(name, type) else import_named(setting, name)
    if not (isinstance(found, type) and issubclass(found, base)):
        package = base.__module__.partition(".")[0]
        raise UserError(f"{setting} is {name}. Give a subclass of {base.__name__}, from {package}.")
    return found
