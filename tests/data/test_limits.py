"""Files that are locked, or far larger than they seem."""

import gzip
import subprocess
import sys
import zipfile

import pytest

from dr_models import UserError, read_expression
from dr_models.data import text
from dr_models.data.compendium import open_compendium
from dr_models.data.probes import read_probe_map
from dr_models.data.tables import read_table


@pytest.mark.parametrize("read", [read_expression, read_table, read_probe_map])
@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("", "\n"),
        ("gene\ta\tb\n" + "MYC\t1\t2\n" * 200, "\n"),
        ("gene\ta\tb\n", "MYC\t1\t2\n"),
        ("!Series_title\n", "!\n"),
    ],
)
def test_a_gzip_of_gigabytes_is_refused(tmp_path, read, start, repeated):
    part = gzip.compress(repeated.encode() * (2**23 // len(repeated)))
    (path := tmp_path / "a.tsv.gz").write_bytes(gzip.compress(start.encode()) + part * 500)
    with pytest.raises(UserError, match=r"a\.tsv\.gz.*(200 times its size|blank lines|5,000,000 lines)"):
        read(path)


def test_a_workbook_has_the_same_limit(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", b"<row/>" * 2**22)
    with pytest.raises(UserError, match="200 times its size"):
        read_expression(path)


def test_a_table_that_is_held_whole_has_a_limit(write, monkeypatch):
    monkeypatch.setattr(text, "MAX_TABLE_LINES", 10)
    with pytest.raises(UserError, match="over 10 lines"):
        read_table(write("samples.tsv", "sample\n" + "a\n" * 10))


def test_a_locked_file_is_not_called_damaged(compendium, tmp_path):
    (path := tmp_path / "a.h5").write_bytes(compendium.read_bytes())
    code = f"import h5py; file = h5py.File({str(path)!r}, 'r+', locking=True); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        for read in (read_expression, open_compendium):
            with pytest.raises(UserError, match="is locked"):
                read(path)
        holder.communicate(b"\n")
    assert len(read_expression(path)) == 240
