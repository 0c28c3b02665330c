import os
from contextlib import nullcontext

import numpy as np
import pytest

from dr_models import UserError
from dr_models.storage import cache as caching
from dr_models.storage.cache import Cache
from dr_models.storage.folder import FolderFormat

FORMAT = FolderFormat("thing.json", 2, "Make it again.", optional=["extra"])


@pytest.mark.parametrize("large", [0, 2**28])
@pytest.mark.parametrize("damage", ["zeroed", "cut", "deleted"])
def test_a_damaged_cache_is_computed_again(damage, large, tmp_path, zero, monkeypatch):
    monkeypatch.setattr(caching, "_LARGE", large)
    cache, calls = Cache(tmp_path), []

    def get():
        return cache.arrays("ones", [1], lambda: calls.append(1) or {"x": np.ones(9999)})["x"].sum()

    assert (get(), get(), len(calls)) == (9999, 9999, 1)
    (file,) = tmp_path.rglob("x.npy")
    {"zeroed": zero, "cut": lambda f: f.write_bytes(b"\x93NUM"), "deleted": type(file).unlink}[damage](file)
    assert not cache.has("ones", [1])
    assert (get(), len(calls)) == (9999, 2)


def test_nodes_that_share_no_lock_both_get_the_first_finished_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "FileLock", nullcontext)
    cache = Cache(tmp_path)

    def fill_slowly(draft):
        (draft / "x").write_text("slow")
        cache.folder("entry", [], lambda other: (other / "x").write_text("quick"))
        assert (draft / "x").exists()

    assert (cache.folder("entry", [], fill_slowly) / "x").read_text() == "quick"
    assert cache.has("entry", [])
    assert not list(tmp_path.rglob(".partial-*"))


def test_only_abandoned_drafts_are_cleared_from_the_cache(tmp_path):
    cache = Cache(tmp_path)
    entry = cache.folder("first", [], lambda draft: None).parent
    for name in ("abandoned", "growing"):
        (draft := entry / f".partial-{name}").mkdir()
        (draft / "x").touch()
        os.utime(draft, (0, 0))
    os.utime(entry / ".partial-abandoned" / "x", (0, 0))
    cache.folder("second", [], lambda draft: None)
    assert [draft.name for draft in entry.glob(".partial-*")] == [".partial-growing"]


def test_a_folder_keeps_other_files_and_drops_its_outdated_ones(tmp_path):
    FORMAT.write(tmp_path / "real", {"size": 1}, {"a/b": b"old", "extra": b"old"})
    (folder := tmp_path / "link").symlink_to("real")
    (folder / "a" / "extra").write_text("mine")
    FORMAT.write(folder, {"size": 2}, {"a/b": b"new"})
    with FORMAT.reading(folder) as content:
        assert content["size"] == 2
    assert folder.is_symlink()
    assert {file.name: file.read_text() for file in (folder / "a").iterdir()} == {"b": "new", "extra": "mine"}
    assert not (folder / "extra").exists()


def test_only_an_optional_file_may_be_absent(tmp_path):
    FORMAT.write(tmp_path, {}, {"needed": b"1", "extra": b"2"})
    (tmp_path / "extra").unlink()
    with FORMAT.reading(tmp_path) as content:
        assert content["format_version"] == 2
    (tmp_path / "needed").unlink()
    with pytest.raises(UserError, match=r"damaged.*Make it again"), FORMAT.reading(tmp_path):
        pass
