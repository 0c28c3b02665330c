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
