import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dr_models import read_expression
from dr_models.benchmark.index import Collection, read_index
from dr_models.benchmark.plan import plan
from dr_models.benchmark.representations import list_representations
from dr_models.benchmark.run import score_encoders, score_studies, write_outputs
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.data.options import StudyOptions
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.phenotype.harmonise import encode_harmonised
from dr_models.phenotype.studies import LabelledStudy

QUICK = BenchmarkSettings(["gene"], ["lasso"], ["train90"], n_repeats=1, n_permutations=0)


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
        [folder], index, ["s", "foreign"], BenchmarkSettings((), ["ridge"], ["train20"], True, 1, 0)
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


def test_genes_that_are_all_covered_are_scored_and_shown_once(folder, study, tmp_path, caplog):
    caplog.set_level("INFO", "dr_models")
    covered = replace(study, expression=study.expression.drop(columns="XIST"))
    for each, differs in ((covered, False), (study, True)):
        write_outputs(score_studies(Collection([each]), [folder], QUICK), QUICK, tmp_path)
        assert f"{2 + differs} runs to do" in caplog.text
        assert "gene:mine" in (tmp_path / "results.tsv").read_text()
        for name in ("summary.md", "differences.tsv", "report.html"):
            assert ("gene:mine" in (tmp_path / name).read_text()) == differs


def test_an_encoder_gets_its_own_probes_and_a_test_study_the_training_studys(
    folder, study, write_index, tmp_path
):
    genes = study.expression.columns
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"probes": {genes[0]: f"{genes[0]}_b_at"}}))
    pairs = [f"{gene}_{probe}_at,{gene}" for gene in genes for probe in "ab"]
    (probes := tmp_path / "probes.csv").write_text("\n".join(pairs))

    def half(name, rows, lead):
        frame = study.expression.iloc[rows]
        frame = pd.concat([frame.add_suffix("_a_at") + lead, frame.add_suffix("_b_at")], axis=1)
        return replace(study, id=name, expression=frame, y=study.y[rows], pair_id="p")

    index = write_index(tmp_path / "studies", half("x", slice(20), 1), half("y", slice(20, 40), -1))
    studies = read_index(index, options=StudyOptions(probes=probes)).studies
    experiments, _ = plan(studies, list_representations(QUICK, [folder]), QUICK)
    chosen = {
        (each.title, each.representation.name): "".join(one.probes[genes[0]][-4] for one in each.studies)
        for each in experiments
    }
    assert [chosen["x", name] for name in ("gene", "mine", "gene:mine")] == ["a", "b", "b"]
    assert [chosen[title, "gene"] for title in ("y", "x to y", "y to x")] == ["b", "aa", "bb"]
    assert chosen["x to y", "mine"] == "bb"
