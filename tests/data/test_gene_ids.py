import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, load_study, prepare_compendium, read_expression
from dr_models.analysis.interpret.genesets import read_gene_sets
from dr_models.data import hgnc
from dr_models.data.genes import align_genes

COMMON = ["TP53", "MYC", "EGFR", "ACTB", "GAPDH", "KRAS"]


@pytest.mark.parametrize(
    "form",
    [
        "{ensembl}",
        "{ensembl}.12",
        "{entrez}",
        "X{entrez}",
        "{symbol}|{entrez}",
        "?|{entrez}",
        "{symbol} ({entrez})",
        "{ensembl}.3|{symbol}",
        "{ensembl}_{symbol}",
        "{symbol}_{ensembl}",
    ],
)
def test_human_ids_need_no_map(write, human, counts, log2_cpm, form):
    ids = [form.format(**gene) for gene in human.to_dict("records")]
    path = write("study.tsv", counts.set_axis(ids, axis=1))
    found = load_study(path).expression
    assert list(found.columns) == list(counts.columns)
    np.testing.assert_allclose(found, log2_cpm(counts))
    assert list(read_expression(path).columns) == ids
    np.testing.assert_array_equal(align_genes(read_expression(path), counts.columns), counts)
    np.testing.assert_array_equal(align_genes(counts, ids), counts)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("SEPT2 MARCH1 HER2 hla.a", "SEPTIN2 MARCHF1 ERBB2 HLA-A"),
        ("SEPT2 SEPTIN2 HER2 ERBB2", "SEPT2 SEPTIN2 HER2 ERBB2"),
        ("P40 no_gene AKT1|Akt_pS473", "P40 no_gene AKT1|Akt_pS473"),
        ("PTEN|1000 QARS|5859", "PTEN QARS1"),
    ],
    ids=["older names", "an exact match wins", "never guessed", "compound"],
)
def test_older_names(ids, expected):
    assert hgnc.symbols([*COMMON, *ids.split()]) == [*COMMON, *expected.split()]


@pytest.mark.parametrize(
    "ids",
    [
        ["Trp53", "Myc", "Egfr", "Actb", "Sept2"],
        ["ACT1", "CDC28", "TUB2", "GAL4", "HIS3", "URA3", "LEU2", "ADE2", "CDC42"],
        ["ENSMUSG00000059552", "ENSMUSG00000022346|Myc"],
        [str(n) for n in range(1, 500)],
        [f"C{n}" for n in range(1, 12)],
        ["glucose", "ATP", "NAD", "GABA", "alanine"],
    ],
    ids=["mouse", "yeast", "mouse Ensembl", "numbered", "lettered", "metabolites"],
)
def test_other_features_pass_untouched(ids):
    assert hgnc.symbols(ids) == ids


def test_genes_stored_under_old_symbols_are_found_and_the_exact_name_wins():
    frame = pd.DataFrame([range(9)], columns=[*COMMON, "SEPTIN2", "CFAP68", "C11orf1"])
    assert align_genes(frame, ["SEPT2", "C11orf1", *COMMON]).tolist() == [[6, 8, *range(6)]]


def test_studies_and_gene_sets_of_different_years_join(write, counts, tmp_path):
    old, new = (counts.rename(columns={counts.columns[0]: name}) for name in ("SEPT2", "SEPTIN2"))
    summary = prepare_compendium([write("old.tsv", old[:3]), write("new.tsv", new[3:])], tmp_path / "out.h5")
    assert summary.n_genes == 3000 and not summary.dropped_genes
    sets = write("sets.gmt", "A\t" + "\t".join(["SEPT2", *COMMON]))  # without a description
    assert read_gene_sets(sets, ["SEPTIN2", *COMMON]).sizes.tolist() == [7]


@pytest.mark.parametrize("in_capitals", [False, True])
def test_a_mouse_study_is_not_taken_for_a_human_one(write, counts, tmp_path, in_capitals):
    names = [*counts.columns.str.capitalize()[:-200], *(f"17000{n}A01Rik" for n in range(200))]
    mouse = counts[:3].set_axis([name.upper() if in_capitals else name for name in names], axis=1)
    with pytest.raises(UserError, match="another species"):
        align_genes(mouse, counts.columns)
    with pytest.raises(UserError, match=r"mouse\.tsv.*another species"):
        prepare_compendium([write("human.tsv", counts[3:]), write("mouse.tsv", mouse)], tmp_path / "out.h5")
    pairs = "".join(f"{ours}\t{theirs}\n" for ours, theirs in zip(mouse, counts, strict=True))
    assert set(load_study(tmp_path / "mouse.tsv", probes=write("map.tsv", pairs)).expression) <= {
        *counts,
        *mouse,
    }


def test_ensembls_prefix_shows_the_species_where_the_symbols_do_not(write, counts, tmp_path):
    table = counts.T.reset_index(names="gene_name").set_axis([f"ENSSSCG{n:011}" for n in range(3000)])
    pig = write("pig.tsv", table.to_csv(sep="\t", index_label="gene_id"))
    for genes in (None, list(counts)):
        with pytest.raises(UserError, match=r"pig\.tsv.*another species"):
            prepare_compendium([pig, counts], tmp_path / "out.h5", genes=genes)


def test_transcripts_and_repeats_add_up_whatever_the_map(write, counts, log2_cpm):
    halves = pd.concat([counts // 2, counts - counts // 2], axis=1)
    np.testing.assert_array_equal(read_expression(write("repeats.tsv", halves)), counts)
    transcripts = [f"ENST{n:011}" for n in range(6000)]
    pairs = [f"{t},{gene}\n" for t, gene in zip(transcripts, halves, strict=True) if gene < "M"]
    probes, mapped = write("map.csv", "".join(pairs)), counts.columns[counts.columns < "M"]
    tpm = halves.div(halves.sum(axis=1), axis=0) * 1e6
    for table in (halves.assign(__no_feature=10**7), tpm):
        path = write("study.tsv", table.set_axis([*transcripts, *table.columns[6000:]], axis=1))
        found = load_study(path, probes=probes).expression
        np.testing.assert_allclose(found[mapped], log2_cpm(counts)[mapped], atol=1e-9)


def test_the_table_is_what_the_script_makes(shared, tmp_path):
    import runpy

    script = runpy.run_path(str(hgnc._TABLE.parents[2] / "scripts" / "build_gene_table.py"))
    script["build"](shared / "data/genes/hgnc.tsv.gz", tmp_path / "new.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "new.parquet"), pd.read_parquet(hgnc._TABLE))
    assert hgnc._TABLE.stat().st_size < 1_500_000
