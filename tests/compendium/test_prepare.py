import json

import h5py
import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, prepare_compendium, read_expression
from dr_models.data import readers
from dr_models.data.compendium import open_compendium

GENES = [f"gene{number:03}" for number in range(300)]


def study(seed, n_samples=8, prefix=None):
    means = np.random.default_rng(0).normal(8, 2, len(GENES))
    values = means + np.random.default_rng(seed).normal(0, 0.5, (n_samples, len(GENES)))
    return pd.DataFrame(values, [f"{prefix or f'study{seed}'}_{n}" for n in range(n_samples)], GENES)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else content.T.to_csv(sep="\t"))
        return path

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "compendium.h5"


@pytest.mark.parametrize("block", [900, 10**6])
def test_genes_join_by_name_and_gaps_are_marked(save, out, monkeypatch, block):
    monkeypatch.setattr(readers, "BLOCK_VALUES", block)
    studies = [study(seed) for seed in range(1, 6)]
    studies[0] = studies[0].drop(columns=GENES[:2])
    studies[1] = studies[1].drop(columns=GENES[0])
    studies[4].iloc[3, 7] = np.nan
    saved = [
        *studies[:2],
        studies[2].iloc[:, ::-1].rename(columns=str.upper),
        2 ** studies[3] - 1,
        studies[4],
    ]
    summary = prepare_compendium([save(f"{n}.tsv", table) for n, table in enumerate(saved)], out)

    found = read_expression(out)
    assert list(found.columns) == GENES[1:]
    np.testing.assert_allclose(found, pd.concat(studies)[GENES[1:]], rtol=1e-6)
    assert open_compendium(out).samples["study"].tolist() == np.repeat(list("01234"), 8).tolist()
    with h5py.File(out) as file:
        assert np.isfinite(file["expression"]).all()
    assert summary.dropped_genes == ["GENE000"]
    assert "linear values" in summary.report_path.read_text()


def test_copies_are_kept_once_and_namesakes_are_all_kept(save, out):
    first, second = study(1, prefix="s"), study(2, prefix="s")
    second.iloc[5] = first.iloc[2] + 1
    save("b.samples.tsv", "sample\tpatient\n" + "".join(f"s_{n}\tp{n}\n" for n in range(8)))
    summary = prepare_compendium([save("a.tsv", first), save("b.tsv", second)], out)
    samples = open_compendium(out).samples
    assert samples["sample"].tolist() == [*first.index, *("b:" + second.index.delete(5))]
    assert samples["also_in"].tolist() == ["", "", '["b"]', *[""] * 12]
    assert samples["patient"][2] == "p5"
    assert summary.copies.to_numpy().tolist() == [["s_5", "b", "s_2", "a"]]
    np.testing.assert_allclose(read_expression(out), pd.concat([first, second.drop("s_5")]), rtol=1e-6)


def test_exact_copies_are_found_however_sparse(save, out):
    counts = (study(1) > 11).astype(int)
    assert len(prepare_compendium([save("a.tsv", counts), save("b.tsv", counts)], out).copies) == 8


def test_one_accession_with_other_values_is_tied_together(save, out):
    first, second = study(1).rename({"study1_0": "GSM7"}), study(2).rename({"study2_3": "GSM7"})
    prepare_compendium([save("a/x.tsv", first), save("b/x.tsv", second)], out)
    tied = open_compendium(out).samples.query("patient == 'GSM7'")
    assert tied["study"].tolist() == ["a-x", "b-x"]
    assert tied["also_in"].map(json.loads).tolist() == [["b-x"], ["a-x"]]


def test_an_outlier_is_flagged_and_an_empty_sample_dropped(save, out):
    table = study(1, 20)
    table.iloc[4] = np.random.default_rng(0).permutation(table.iloc[4])
    table.iloc[9, 20:] = np.nan
    prepare_compendium([save("a.tsv", table)], out)
    samples = open_compendium(out).samples
    assert samples["sample"].tolist() == table.index.delete(9).tolist()
    assert samples.query("outlier == 'yes'")["sample"].tolist() == ["study1_4"]


def test_a_manifest_mixes_platforms_and_later_studies_get_the_same_probe(save, out):
    def on_probes(table, offset):
        return pd.concat([table.add_suffix("_a_at"), table.add_suffix("_b_at") + offset], axis=1)

    probes = save("map.tsv", "".join(f"{gene}_{kind}_at\t{gene}\n" for gene in GENES for kind in "ab"))
    save("a.tsv", on_probes(study(1), -1))
    save("b.tsv", study(2))
    prepare_compendium([save("inputs.csv", "Path,Study,Probes\na.tsv,first,map.tsv\nb.tsv,,\n")], out)
    prepare_compendium([save("c.tsv", on_probes(study(3), 1))], out, probes=probes, append=True)
    compendium = open_compendium(out)
    assert compendium.probes == {gene: f"{gene}_a_at" for gene in GENES}
    assert compendium.samples["study"].unique().tolist() == ["first", "b", "c"]
    np.testing.assert_allclose(read_expression(out), pd.concat(map(study, [1, 2, 3])), rtol=1e-6)


def test_appending_equals_preparing_at_once(save, out, tmp_path):
    paths = [save("a.tsv", study(1)), save("b.tsv", study(2).iloc[:, 50:]), save("c.tsv", study(2)[:3])]
    genes = save("genes.txt", "\n".join(["absent", *GENES[::-1]]))
    prepare_compendium(paths, tmp_path / "once.h5", genes=genes)
    prepare_compendium(paths[:2], out, genes=genes)
    prepare_compendium(paths[2:], out, append=True)
    assert list(open_compendium(out).genes) == GENES[::-1]
    pd.testing.assert_frame_equal(read_expression(out), read_expression(tmp_path / "once.h5"))
    pd.testing.assert_frame_equal(open_compendium(out).samples, open_compendium(tmp_path / "once.h5").samples)


def test_a_sample_table_divides_and_filters(save, out, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_VALUES", 600)
    rows = "sample;study;patient;keep\nstudy1_7;B;2;TRUE\nstudy1_0;A;1;yes\nstudy1_1;A;1;no\nstudy1_6;;;1\n"
    prepare_compendium([save("all.tsv", study(1))], out, samples=save("samples.csv", rows))
    samples = open_compendium(out).samples[["study", "patient"]]
    assert samples.to_numpy().tolist() == [["A", "1"], ["all", ""], ["B", "2"]]
    np.testing.assert_allclose(read_expression(out), study(1).iloc[[0, 6, 7]], rtol=1e-6)


@pytest.mark.parametrize(
    ("bad", "n_good", "message"),
    [
        ("gene\ta\ng1\t1\ng2\tx\n", 1, "not a number"),
        (study(9).add_suffix("_at"), 1, "--probes"),
        (study(9).add_suffix("_at"), 4, "has 0% of"),
        (study(9).replace(study(9).iloc[0, 0], np.inf), 1, "infinite"),
    ],
    ids=["text", "no shared genes", "one unmapped", "infinite"],
)
def test_a_bad_input_is_named_and_the_earlier_compendium_stays(save, out, bad, n_good, message):
    good = [save(f"{seed}.tsv", study(seed + 1)) for seed in range(n_good)]
    prepare_compendium(good, out)
    before = {path: path.read_bytes() for path in out.parent.iterdir()}
    with pytest.raises(UserError, match=f"bad.tsv.*{message}"):
        prepare_compendium([*good, save("bad.tsv", bad)], out, overwrite=True)
    with pytest.raises(UserError, match="--overwrite"):
        prepare_compendium(good, out)
    assert {path: path.read_bytes() for path in out.parent.iterdir()} == before


def test_real_archs4_keeps_its_series(shared, out):
    prepare_compendium([shared / "data/formats/human_matrix_v9_sample_100_100_1.h5"], out)
    first = open_compendium(out).samples.iloc[0]
    assert (first["sample"], first["study"], first["also_in"]) == ("GSM2653794", "GSE99825", '["GSE99900"]')


def test_the_command(cli, save, out):
    path = save("a.tsv", study(1))
    assert "Kept 8 samples of 1 studies" in cli("prepare", path, "-o", out, "--scale", "log2").stderr
    assert "absent.tsv: no such file" in cli("prepare", "absent.tsv", "-o", out, fails=True).stderr


def test_appending_never_discards_the_compendiums_genes(save, out):
    prepare_compendium([save("a.tsv", study(1))], out)
    with pytest.raises(UserError, match="--genes would discard"):
        prepare_compendium(
            [save("b.tsv", study(2))], out, genes=save("few.txt", "\n".join(GENES[:50])), append=True
        )
    assert open_compendium(out).shape == (8, 300)


def test_an_empty_gene_list_is_named(save, out):
    with pytest.raises(UserError, match=r"none\.txt lists no genes"):
        prepare_compendium([save("a.tsv", study(1))], out, genes=save("none.txt", "gene\n"))


@pytest.mark.parametrize("heading", ["Patient", "patient id"])
def test_patients_inside_a_file_are_recorded_for_the_splits(save, out, heading):
    prepare_compendium([save("a.csv", study(1, 4).assign(**{heading: ["x", "x", "", "y"]}).to_csv())], out)
    assert open_compendium(out).samples["patient"].tolist() == ["x", "x", "", "y"]
