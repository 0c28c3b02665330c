"""Files that hold one sample each."""

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, load_study, prepare_compendium, read_expression
from dr_models.data.compendium import open_compendium

STAR_SUMMARY = "".join(f"N_{why}\t9000\t9000\t9000\n" for why in ("unmapped", "multimapping", "noFeature"))


def rows(reads, line):
    return "".join(line.format(g=gene, n=n, half=n // 2, other=3 * n + 0.5) for gene, n in reads.items())


# For each quantifier: a sample's file name, what comes before its genes, each gene's line, and the end.
TOOLS = {
    "RSEM": (
        "{}.genes.results",
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n",
        "{g}\ta,b\t1500.0\t1320.5\t{n}.00\t{other}\t{other}\n",
        "",
    ),
    "Salmon": (
        "{}/quant.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{g}\t9\t7\t{other}\t{n}\n",
        "",
    ),
    "old Sailfish": (
        "{}/quant.sf",
        "# [ program ] => sailfish\n# "
        "Transcript\tLength\tTPM\tRPKM\tKPKM\tEstimatedNumKmers\tEstimatedNumReads\n",
        "{g}\t9\t{other}\t1\t1\t{other}\t{n}\n",
        "",
    ),
    "kallisto": (
        "{}/abundance.tsv",
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{g}\t9\t7.5\t{n}\t{other}\n",
        "",
    ),
    "STAR, unstranded": ("{}ReadsPerGene.out.tab", STAR_SUMMARY, "{g}\t{n}\t{half}\t{half}\n", ""),
    "STAR, forward": ("{}_ReadsPerGene.out.tab", STAR_SUMMARY, "{g}\t{half}\t{n}\t1\n", ""),
    "STAR, reverse": ("{}/ReadsPerGene.out.tab", STAR_SUMMARY, "{g}\t{half}\t1\t{n}\n", ""),
    "HTSeq": ("{}.htseq.counts", "", "{g}\t{n}\n", "__no_feature\t90000\n__ambiguous\t7\n"),
    "old HTSeq": ("{}.txt", "", "{g}\t{n}\n", "no_feature\t90000\nalignment_not_unique\t7\n"),
    "HTSeq with names": ("{}.tsv", "", "{g}\t{g}\t{n}\n", "__no_feature\t\t90000\n"),
    "HTSeq with a header": ("{}.txt", "gene_id\tcount\n", "{g}\t{n}\n", "__no_feature\t90000\n"),
    "GDC": (
        "{}.rna_seq.augmented_star_gene_counts.tsv",
        "# gene-model: GENCODE "
        "v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\nN_unmapped\t\t\t900\t900\t900\t\t\t\n",
        "{g}\t{g}\tprotein_coding\t{n}\t{half}\t{half}\t{other}\t{other}\t{other}\n",
        "",
    ),
}


def save(write, counts, tool):
    name, head, line, tail = TOOLS[tool]
    return [
        write(f"study/{name.format(s)}", head + rows(reads, line) + tail) for s, reads in counts.iterrows()
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_file_a_list_and_a_folder_give_the_reads(write, counts, log2_cpm, tool, tmp_path):
    paths = save(write, counts := counts[:3], tool)
    write("study/README.txt", "Counted in May\n")
    write("study/S0/cmd_info.json", "{}")
    for source, expected in [(paths[1], counts[1:2]), (paths, counts), (tmp_path / "study", counts)]:
        pd.testing.assert_frame_equal(
            read_expression(source),
            expected,
            check_dtype=False,
            check_column_type=False,
            check_index_type=False,
        )
        np.testing.assert_allclose(load_study(source).expression, log2_cpm(expected))


@pytest.mark.parametrize("as_folder", [False, True])
@pytest.mark.parametrize("tool", ["RSEM", "Salmon", "old HTSeq"])
def test_prepare_takes_them_for_one_study(write, counts, log2_cpm, tool, as_folder, tmp_path):
    paths = save(write, counts[:4], tool)
    write("study.samples.tsv", "sample\tdonor\nS0\ta\nS1\ta\nS2\tb\nS3\tc\n")
    other = write("other.tsv", counts[4:])
    prepare_compendium([*([tmp_path / "study"] if as_folder else paths), other], out := tmp_path / "out.h5")
    samples = open_compendium(out).samples
    assert samples["study"].tolist() == ["study"] * 4 + ["other"] * 2
    assert samples["patient"].tolist() == ["a", "a", "b", "c", "", ""]
    np.testing.assert_allclose(read_expression(out)[counts.columns], log2_cpm(counts), rtol=1e-5)


def test_a_folder_gives_genes_and_not_transcripts_and_gdcs_sheet_finds_its_files(write, counts, tmp_path):
    paths = save(write, counts[:2], "RSEM")
    for path in paths:
        write(f"study/{path.name.replace('genes', 'isoforms')}", "transcript_id\texpected_count\nENST1\t5\n")
    sheet = write(
        "sheet.tsv",
        "File ID\tFile Name\tCase ID\tType\n"
        + "".join(f"{n}\t{path.name}\tC-7\tT{n}\n" for n, path in enumerate(paths)),
    )
    study = load_study(tmp_path / "study", labels=sheet, label="type")
    assert study.expression.shape == (2, 3000)
    assert study.annotations["label"].tolist() == ["T0", "T1"] and study.patients.nunique() == 1


def test_files_of_one_name_go_by_their_folders_and_genes_may_be_in_any_order(write, counts):
    paths = [
        write(f"{s}/genes.txt", rows(reads.sample(frac=1, random_state=n), "{g}\t{n}\n"))
        for n, (s, reads) in enumerate(counts.iterrows())
    ]
    found = read_expression(paths)
    assert list(found.index) == list(counts.index)
    np.testing.assert_array_equal(found[counts.columns], counts)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: text.index("\n", 9000) + 1], "cut short"),
        (lambda text: "", "no table of numbers"),
    ],
)
def test_a_broken_file_stops_its_folder(write, counts, spoil, cause, tmp_path):
    path = save(write, counts[:3], "RSEM")[1]
    path.write_text(spoil(path.read_text()))
    with pytest.raises(UserError, match=f"S1.genes.results.*{cause}"):
        load_study(tmp_path / "study")


@pytest.mark.parametrize("first", ["5S_rRNA\t12\t", "5S_rRNA\tNA\t", "Aaas\t12\t"])
def test_the_first_gene_of_a_file_without_a_header_is_kept(write, first):
    found = read_expression(write("a.txt", f"{first}\nTP53\t7\t\nMYC\t0\t\n"))
    assert list(found.columns) == [first.split()[0], "TP53", "MYC"] and list(found.index) == ["a"]


def test_a_folder_loses_no_sample_and_takes_no_design_for_one(write, counts, tmp_path):
    names = ["a.counts", "analog-1.txt", "more/treated_samples.txt"]
    for name, (_, reads) in zip(names, counts.iterrows(), strict=False):
        write(f"study/{name}", rows(reads, "{g}\t{n}\n"))
    write("study/coldata.tsv", "sample\tdose\na\t1\n")
    assert list(read_expression(tmp_path / "study").index) == ["a", "analog-1", "treated_samples"]


def test_salmon_on_gencodes_transcripts_needs_no_map(write, counts, human, tmp_path):
    ids = [
        f"ENST{n}.1|{g.ensembl}.2|-|-|{g.symbol}-20{n % 2}|{g.symbol}|900|protein_coding|"
        for n, g in enumerate([*human.itertuples()] * 2)
    ]
    for sample, reads in pd.concat([counts[:2]] * 2, axis=1).set_axis(ids, axis=1).iterrows():
        write(f"study/{sample}/salmon/quant.sf", TOOLS["Salmon"][1] + rows(reads, TOOLS["Salmon"][2]))
    t2g = write("t2g.txt", "".join("{0}\t{1}\t{5}\n".format(*name.split("|")) for name in ids))
    assert list(load_study(tmp_path / "study").expression.loc["S1"].index) == list(counts)
    np.testing.assert_array_equal(read_expression(tmp_path / "study", t2g), 2 * counts[:2])


def test_whole_studies_in_a_list_and_an_empty_folder_are_explained(write, counts, tmp_path):
    with pytest.raises(UserError, match=r"holds 3 samples.*prepare"):
        load_study([write("a.tsv", counts[:3]), write("b.tsv", counts[3:])])
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no sample's file"):
        load_study(tmp_path / "empty")


@pytest.mark.parametrize(
    ("name", "options", "column"),
    [
        ("ERR188088.genes.results.gz", {}, "expected_count"),
        ("ERR188297.genes.results.gz", {}, "expected_count"),
        ("ERR188297.quant.sf.gz", {}, "NumReads"),
        ("ReadsPerGene.out.tab.gz", {"header": None}, 1),
        ("gdc.htseq.counts.gz", {"header": None}, 1),
        ("gdc_star.tsv.gz", {"comment": "#"}, "unstranded"),
        ("tcga.rsem.genes.normalized_results", {}, "normalized_count"),
        ("GSE236504_Rawcounts.txt.gz", {}, slice(None)),
        ("prepDE.csv.gz", {"sep": ","}, slice(None)),
        ("kirc_rppa.txt.gz", {}, slice(None)),
    ],
)
def test_real_files_agree_with_pandas(shared, name, options, column):
    path = shared / "data/pipelines" / name
    expected = pd.DataFrame(pd.read_csv(path, index_col=0, **{"sep": "\t"} | options).loc[:, column])
    expected = expected[~expected.index.str.match("__|N_")].T
    found = read_expression(path)
    assert len(found) == len(expected) and found.shape[1] > 0.999 * expected.shape[1]
    np.testing.assert_allclose(found.sum(axis=1), expected.sum(axis=1), rtol=1e-9)
    assert list(found.columns[:90]) == list(expected.columns[:90])
    np.testing.assert_allclose(found.iloc[:, :90], expected.iloc[:, :90], rtol=1e-12)


def test_rsem_and_sailfish_agree_on_one_sample(shared):
    folder = shared / "data/pipelines"
    rsem = load_study([folder / f"{name}.genes.results.gz" for name in ("ERR188297", "ERR188088")]).expression
    sailfish = load_study(folder / "ERR188297.quant.sf.gz", probes=folder / "tx2gene.csv.gz").expression
    assert list(sailfish.index) == ["ERR188297"]
    both = rsem.T.join(sailfish.iloc[0].rename("sailfish"), how="inner")
    same, other = both.corr()["sailfish"].iloc[:2]
    assert len(both) > 21_000 and same > 0.97 and same > other
