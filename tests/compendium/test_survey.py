import numpy as np

from dr_models.compendium.survey import survey
from dr_models.data import compendium, fingerprints
from dr_models.storage.cache import Cache


def test_many_blocks_on_many_threads_give_what_one_block_gives(altered, tmp_path, monkeypatch):
    def change(values, samples):
        values[200] = values[3]
        values[50:90, :30] = np.nan

    path = altered(change)
    whole = survey(path, Cache(tmp_path / "whole"))
    monkeypatch.setattr("joblib.cpu_count", lambda: 5)
    monkeypatch.setattr(compendium, "_BLOCK_VALUES", 7 * 400)
    monkeypatch.setattr(fingerprints, "_CHUNK", 32)
    pieces = survey(path, Cache(tmp_path / "pieces"))
    assert pieces.digests == whole.digests and pieces.first_copy[200] == 3
    for name in ("measured", "fingerprints", "first_copy"):
        np.testing.assert_array_equal(getattr(pieces, name), getattr(whole, name))
