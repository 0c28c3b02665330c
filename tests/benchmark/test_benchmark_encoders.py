import numpy as np
import pandas as pd
import pytest

from dr_models import read_expression
from dr_models.benchmark.harmonise import encode_harmonised
from dr_models.benchmark.run import score_encoders, score_studies
from dr_models.benchmark.settings import Settings
from dr_models.benchmark.studies import Collection, LabelledStudy
from dr_models.encoder.frozen import FrozenEncoder

QUICK = Settings(["gene"], ["lasso"], ["train90"], n_repeats=1, n_permutations=0)


@pytest.fixture
def folder(fit, evaluate):
    run = fit("pca", name="mine")
    evaluate(run)
    return run.path / "encoder"


@pytest.fixture
def study(compendium):
    """Renamed samples of the compendium, with a label that lies in one gene that the encoder lacks."""
    frame, y = read_expression(compendium).iloc[:40].rename(index="new-{}".format), np.arange(40) % 2
    return LabelledStudy("s", frame.assign(XIST=5.0 + y), y, ("female", "male"), np.arange(40))


def test_an_added_encoder_costs_only_its_own_rows_and_shows_its_overlap(folder, study, tmp_path, caplog):
    caplog.set_level("INFO", "dr_models")
    before = score_studies(Collection([study]), [], QUICK, tmp_path / "cache").scores
    results = score_studies(Collection([study]), [folder], QUICK, tmp_path / "cache")
    assert "2 runs to do" in caplog.text
    pd.testing.assert_frame_equal(results.scores.iloc[:2], before)
    rows = results.scores.query("penalty == 'selected'").set_index("representation")
    assert rows["n_predictors"].to_dict() == {"gene": 401, "mine": 8, "gene:mine": 400}
    assert rows["mcc"]["gene"] == 1
    assert rows["mcc"]["gene:mine"] < 0.6
    assert rows["n_seen"]["mine"] == FrozenEncoder(folder).seen(study.expression).sum() > 15


def test_score_encoders_takes_named_studies_and_passes_over_foreign_genes(
    folder, study, make_study, write_index, tmp_path, caplog
):
    index = write_index(tmp_path / "studies", study, make_study("foreign"), make_study("unnamed"))
    scores = score_encoders(
        [folder], index, ["s", "foreign"], Settings((), ["ridge"], ["train20"], True, 1, 0)
    )
    assert set(scores["study"]) == {"s"}
    assert set(scores["representation"]) == {"mine", "gene:mine"}
    assert "Not scored: foreign (mine)" in caplog.text


def test_harmonised_latents_ignore_the_platforms_level_and_spread(folder, study):
    encoder, frame = FrozenEncoder(folder), study.expression.iloc[:, 30:]
    for how in ("sample", "cohort"):
        latents = encode_harmonised(encoder, frame, how)
        np.testing.assert_allclose(encode_harmonised(encoder, frame * 0.5 + 3, how), latents, atol=1e-3)
    alone = encode_harmonised(encoder, frame.iloc[[3]], "sample")
    np.testing.assert_allclose(alone, encode_harmonised(encoder, frame, "sample")[[3]], atol=1e-9)
