"""Writing outputs: whole or not at all."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dr_models.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

_DRAFT = ".partial-"
_DAY = 24 * 3600


def check_output_file(path: Path, overwrite: bool, *inputs: Path | None) -> None:
    """Stop before any work is done if writing `path` would fail or lose something."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give -o the name of a new file.")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is an input. Give -o the name of a new file.")
    _refuse_replacing(path, path.exists() and not overwrite)


def check_output_folder(path: Path, overwrite: bool) -> None:
    if path.is_file():
        raise UserError(f"{path} is a file. Give -o the name of a folder.")
    _refuse_replacing(path, any(path.glob("*")) and not overwrite)


def _refuse_replacing(path: Path, is_taken: bool) -> None:
    if is_taken:
        raise UserError(f"{path} already exists. Choose another output, or pass --overwrite.")


@contextmanager
def atomic(path: Path, first_wins: bool = False) -> Iterator[Path]:
    """Yield a free name beside `path`; the file or folder made there becomes `path` on success.

    The name ends as `path` does, for writers that go by the extension. A folder replaces the
    whole of an earlier one, so use it only for folders that hold nothing of the user's.
    With `first_wins`, an earlier folder stays, and the new one is dropped.
    """
    path = path.resolve() if path.is_symlink() else path  # the link stays, and leads to the new file
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_DRAFT}{uuid.uuid4().hex[:8]}-{path.name}")
    replaced = draft.with_name(f"{draft.name}.old")
    try:
        yield draft
        _flush(draft)
        if path.exists():
            shutil.copymode(path, draft)
        if draft.is_dir() and path.is_dir() and not first_wins:
            path.rename(replaced)
        try:
            draft.replace(path)
        except OSError:
            if not (first_wins and path.is_dir()):
                raise
        finally:
            if replaced.exists() and not path.exists():  # interrupted between the two steps
                replaced.rename(path)
        _remove(replaced)
    finally:
        _remove(draft)


@contextmanager
def atomic_files(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield an empty folder. On success its files replace those `names` in `folder`, all or none of them.

    A name that it lacks is removed. The folder itself and its other files stay, as a job may be using them.
    """
    if not folder.is_dir():
        with atomic(folder) as draft:
            draft.mkdir()
            yield draft
        return
    work, moves = folder / f"{_DRAFT}{uuid.uuid4().hex[:8]}", []
    try:
        (work / "new").mkdir(parents=True)
        yield work / "new"
        _flush(work)
        for number, name in enumerate(dict.fromkeys(names)):
            for source, target in [(folder / name, work / str(number)), (work / "new" / name, folder / name)]:
                if source.exists():
                    target.parent.mkdir(exist_ok=True)
                    moves.append((source, target))
                    source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.replace(source)
        raise
    finally:
        _remove(work)


def _flush(draft: Path) -> None:
    for file in draft.rglob("*") if draft.is_dir() else [draft]:
        if file.is_file():
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left in a folder that nobody is writing to."""
    for draft in folder.glob(f"{_DRAFT}*"):
        _remove(draft)


def remove_old_drafts(folder: Path) -> None:
    """The same where others may be writing: only what nobody has touched for a day."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):  # it is another user's, or has just been finished or removed
            if time.time() - max(path.stat().st_mtime for path in [draft, *draft.rglob("*")]) > _DAY:
                _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def format_suffix(path: Path) -> str:
    """The extension in lower case; for a gzipped file, the one before .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_table_name(path: Path) -> None:
    is_text = format_suffix(path) in ("", ".tsv", ".csv", ".txt", ".tab", ".out")
    if not is_text and path.suffix.lower() not in (".parquet", ".pq"):
        raise UserError(f"{path}: the extension chooses the format. Use .tsv, .csv or .parquet.")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write the columns, not the index, as Parquet, CSV or else TSV, by the extension."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    with atomic(path) as draft:
        if suffixes[-1:] in ([".parquet"], [".pq"]):
            table.to_parquet(draft, index=False)
        else:
            as_plain_text(table).to_csv(draft, sep="," if ".csv" in suffixes else "\t", index=False)


def as_tsv(table: "pd.DataFrame") -> bytes:
    """What `write_table` would write, for a folder whose files are written together."""
    return as_plain_text(table).to_csv(sep="\t", index=False).encode()


def as_plain_text(table: "pd.DataFrame") -> "pd.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    table = table.rename(columns=_defuse)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_defuse)
    return table


def _defuse(cell: Any) -> Any:
    runs = isinstance(cell, str) and len(cell) > 1 and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs else cell
