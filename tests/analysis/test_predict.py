import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from dr_models import UserError, read_expression
from dr_models.analysis.predict.fit import FitSettings, fit_labelled
from dr_models.analysis.predict.folder import load_predictor
from dr_models.benchmark import settings as benchmark_settings
from dr_models.benchmark.run import score_encoders
from dr_models.cli.fit import fit as fit_command
from dr_models.cli.predict import predict
from dr_models.data.patients import find_patients
from dr_models.data.simulate import Simulation
from dr_models.phenotype.metrics import METRICS
from dr_models.phenotype.studies import LabelledStudy

QUICK = FitSettings(repeats=1)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Labelled studies with the biology of the `compendium` fixture."""
    folder = tmp_path_factory.mktemp("studies")
    Simulation(n_genes=400, n_programs=6).write_phenotype_studies(folder)
    return folder


@pytest.fixture(scope="module")
def on_genes(studies):
    fit_command(studies / "weak-a.h5", studies / "on-genes", repeats=1)
    return studies / "on-genes"


@pytest.fixture
def encoder(fit, evaluate):
    evaluate(run := fit("ae"))
    return run.path / "encoder"


@pytest.fixture
def new(studies):
    return read_expression(studies / "weak-b.h5")


def scored(predictor, study, folder, labels=None):
    labels = labels or study.with_suffix(".samples.tsv")
    predict(predictor, study, folder / "out.tsv", labels=labels, overwrite=True)
    return json.loads((folder / "out.score.json").read_text())


def pair_scores(index, ids, encoders, harmonise="sample", penalty="weighted_ridge"):
    settings = benchmark_settings.BenchmarkSettings(
        ["gene"], schemes=[], n_permutations=0, harmonise=harmonise
    )
    scores = score_encoders(encoders, index, ids, settings)
    return scores[(scores["study"] == ids[1]) & (scores["penalty"] == penalty)].set_index("representation")


@pytest.mark.parametrize("penalty", ["weighted_ridge", "selected"])
@pytest.mark.parametrize("harmonise", ["sample", "none"])
def test_scores_are_the_benchmarks(harmonise, penalty, studies, encoder, tmp_path):
    expected = pair_scores(studies / "index.tsv", ["weak-a", "weak-b"], [encoder], harmonise, penalty)
    for name, source in {"gene": None, "run": encoder}.items():
        fit_command(
            studies / "weak-a.h5",
            tmp_path / name,
            encoder=source,
            harmonise=harmonise,
            penalty=penalty,
            repeats=1,
        )
        scores = scored(tmp_path / name, studies / "weak-b.h5", tmp_path)
        assert [scores[metric] for metric in METRICS] == pytest.approx(
            list(expected.loc[name, list(METRICS)])
        )
        assert scores["auroc"] > 0.7


def test_a_real_pair_from_the_command_line(shared, cli, tmp_path):
    folder = shared / "data" / "studies"
    fit_command(folder / "GSE55235.h5", tmp_path / "predictor", repeats=1)
    test = (folder / "GSE55457.h5", "--labels", folder / "GSE55457.samples.tsv")
    done = cli("predict", "predictor", *test, "-o", "out.tsv", cwd=tmp_path)
    expected = pair_scores(folder / "index.tsv", ["GSE55235", "GSE55457"], []).loc["gene"]
    assert f"33 new labelled samples: MCC {expected['mcc']:.3f}, AUROC {expected['auroc']:.3f}" in done.stdout


def test_a_sample_alone_gets_the_same_result(on_genes, studies, encoder, new, compendium, tmp_path):
    fit_command(studies / "weak-a.h5", tmp_path / "p", encoder, studies / "programs.gmt", repeats=1)
    shutil.rmtree(encoder)
    new.iloc[1, :30] = np.nan
    for predictor in map(load_predictor, (on_genes, tmp_path / "p")):
        alone = [predictor.predict(new.iloc[[row], ::-1].dropna(axis=1)) for row in range(4)]
        pd.testing.assert_frame_equal(
            pd.concat(alone, ignore_index=True), predictor.predict(new)[:4], rtol=1e-7
        )
    assert predictor.predict(new)["driver_1"].str.contains("SIMULATED_PROGRAM").any()
    assert not predictor.predict(new)["seen_by_encoder"].any()
    assert predictor.predict(read_expression(compendium))["seen_by_encoder"].mean() == pytest.approx(
        0.7, abs=0.05
    )


def test_effects_add_up_to_the_log_odds(on_genes, new):
    predictor = load_predictor(on_genes)
    table = predictor.predict(new, n_drivers=400)
    baseline = logit(predictor.model.probability(predictor.mean))
    effects = table.filter(like="effect_")
    np.testing.assert_allclose(effects.sum(axis=1) + baseline, logit(table["p_control"]), atol=1e-6)
    assert (np.diff(effects.abs()) <= 0).all()


def test_a_platform_without_the_faint_genes_does_not_shift_the_rest(studies, new, tmp_path):
    fit_command(studies / "weak-a.h5", tmp_path / "p", penalty="ridge", repeats=1)
    predictor, bright = load_predictor(tmp_path / "p"), new.loc[:, new.mean() > new.mean().quantile(0.3)]
    assert predictor.predict(bright)["distance"].max() < 1.2 * predictor.predict(new)["distance"].max()


@pytest.mark.parametrize("patients", [np.arange(60) // 3, np.full(60, "")], ids=["named", "only-copies"])
def test_cross_validation_learns_nothing_from_a_patients_other_samples(patients):
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(7, 1, (20, 300)), 3, axis=0)
    values += rng.normal(0, 0.3 if patients[0] != "" else 0, values.shape)
    frame = pd.DataFrame(values, [f"s{row}" for row in range(60)], [f"g{gene}" for gene in range(300)])
    found = find_patients(frame, pd.DataFrame({"patient": patients.astype(str)}, frame.index)).factorize()[0]
    study = LabelledStudy("noise", frame, np.arange(60) // 3 % 2, ("a", "b"), found)
    summary = fit_labelled(study, QUICK)[0].summary
    assert summary["n_patients"] == 20
    assert summary["cross_validation"]["mcc"] < 0.4


def test_training_samples_are_found_under_other_names_and_not_scored(on_genes, studies, new, tmp_path):
    old = read_expression(studies / "weak-a.h5")[:3]
    pd.concat([old, new[:1]]).set_axis(list("wxyz")).T.to_csv(tmp_path / "mixed.csv", index_label="gene")
    (labels := tmp_path / "labels.csv").write_text("Sample;Label\nw;CASE\nx;\ny;case\nz;Control\n")
    scores = scored(on_genes, tmp_path / "mixed.csv", tmp_path, labels)
    assert (scores["n_scored"], scores["n_left_out_as_seen"], "mcc" in scores) == (1, 2, False)
    assert list(pd.read_csv(tmp_path / "out.tsv", sep="\t")["seen_by_predictor"]) == [True] * 3 + [False]
    labels.write_text("sample,label\nz,sick\n")
    with pytest.raises(UserError, match=r"sick.*knows case and control"):
        scored(on_genes, tmp_path / "mixed.csv", tmp_path, labels)


def test_a_new_sample_is_read_with_the_training_probes(studies, new, tmp_path):
    def save(frame, name, offset):
        other = frame.iloc[:, ::-1].set_axis(frame.columns, axis=1) + offset
        pd.concat([frame.add_suffix("_at"), other.add_suffix("_s_at")], axis=1).T.to_csv(tmp_path / name)
        return tmp_path / name

    probes = tmp_path / "probes.tsv"
    probes.write_text("probe\tgene\n" + "".join(f"{g}_at\t{g}\n{g}_s_at\t{g}\n" for g in new.columns))
    train = save(read_expression(studies / "weak-a.h5"), "train.csv", -9)
    fit_command(train, tmp_path / "p", labels=studies / "weak-a.samples.tsv", probes=probes, repeats=1)
    predict(tmp_path / "p", save(new[:1], "new.csv", 9), tmp_path / "out.csv", probes=probes)
    expected = load_predictor(tmp_path / "p").predict(new)["p_case"][0]
    assert pd.read_csv(tmp_path / "out.csv")["p_case"][0] == pytest.approx(expected, abs=1e-5)


def test_unsuitable_samples_are_refused(on_genes, new):
    predictor = load_predictor(on_genes)
    cases = {
        "predictor's genes": new.add_prefix("x"),
        "predictor's weight": new.drop(columns=predictor.coefficients()["feature"][:250]),
        "not centred": new - new.mean(),
        "infinite": new.replace(new.iloc[0, 0], np.inf),
    }
    for message, frame in cases.items():
        with pytest.raises(UserError, match=message):
            predictor.predict(frame)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer format 99"),
        ({"coef": [1.0]}, "damaged"),
        ({"harmonise": "x"}, "damaged"),
    ],
)
def test_folders_that_cannot_be_opened(change, message, on_genes, tmp_path):
    file = shutil.copytree(on_genes, tmp_path / "p") / "predictor.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_predictor(tmp_path / "p")


def test_nothing_of_the_users_is_lost(on_genes, studies, encoder, tmp_path):
    study, folder = studies / "strong-a.h5", shutil.copytree(on_genes, tmp_path / "p")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        fit_command(study, folder)
    for taken in (encoder, encoder.parent):
        with pytest.raises(UserError, match="would be lost"):
            fit_command(study, taken, overwrite=True)
    with pytest.raises(UserError, match="is an input"):
        predict(folder, study, study, overwrite=True)
    fit_command(study, folder, encoder=encoder, repeats=1, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"
    assert load_predictor(folder).summary["study"] == "strong-a"
    config = folder / "encoder" / "config.json"
    config.write_text(config.read_text().replace("G00001", "OTHER"))
    with pytest.raises(UserError, match="does not match its checksum"):
        load_predictor(folder)
