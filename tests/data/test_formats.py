"""The named formats."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dr_models import UserError, load_study, prepare_compendium, read_expression
from dr_models.data.formats.gsea import read_cls
from dr_models.data.readers import ExpressionFile, read_study

SERIES = """!Series_title\t"A study"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"sex: F"\t"age: 7"
!Sample_characteristics_ch1\t"age: 5"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"1_at"\t1.5\tnull
"2_at"\t3\t4
!series_matrix_table_end
"""
DATASET = """^DATABASE = Geo
^SUBSET = GDS1_1
!subset_description = tumour
!subset_sample_id = GSM2
!subset_type = disease state
^DATASET = GDS1
#ID_REF = Platform reference identifier
!dataset_table_begin
ID_REF\tIDENTIFIER\tGSM1\tGSM2\tGene title\tGI
1_at\tMYC\t1.5\t2\t"a" b\t77
2_at\tTP53\t3\tnull\t\t78
!dataset_table_end
"""


def test_series_matrix_characteristics_go_by_their_keys(tmp_path):
    (path := tmp_path / "GSE1_series_matrix.txt").write_text(SERIES)
    study = read_study(path)
    np.testing.assert_array_equal(study.expression, [[1.5, 3], [np.nan, 4]])
    assert study.annotations.to_dict("list") == {"sex": ["F", ""], "age": ["5", "7"]}


def test_a_series_matrix_cut_between_rows_is_refused(tmp_path):
    (path := tmp_path / "GSE1_series_matrix.txt").write_text(SERIES.partition('"2_at"')[0])
    with pytest.raises(UserError, match="no whole table"):
        read_study(path)


def test_dataset_soft_has_subsets_and_its_own_symbols(tmp_path):
    (path := tmp_path / "GDS1.soft").write_text(DATASET)
    study = read_study(path)
    np.testing.assert_array_equal(study.expression, [[1.5, 3], [2, np.nan]])
    assert study.annotations["disease state"].tolist() == ["", "tumour"]
    assert list(read_expression(path, probes=path)) == ["MYC", "TP53"]
    assert list(ExpressionFile(path, known_genes=["TP53", "MYC"]).genes) == ["MYC", "TP53"]


def test_gct_13_and_its_size_check(tmp_path):
    text = "#1.3\n2\t2\t1\t1\nid\tlocus\ta\tb\ndose\tna\t1\t2\ng\t11\t1.5\t2\nh\t12\t3\t4\n"
    (path := tmp_path / "a.gct").write_text(text)
    study = read_study(path)
    assert study.expression.to_dict("list") == {"g": [1.5, 2], "h": [3, 4]}
    assert study.annotations["dose"].tolist() == ["1", "2"]
    path.write_text(text.partition("h\t")[0])
    with pytest.raises(UserError, match="announces 2 genes"):
        read_study(path)


@pytest.mark.parametrize("labels", ["B A B", "1 0 1"])
def test_gsea_text_with_cls(tmp_path, labels):
    (tmp_path / "a.txt").write_text("NAME\tDESCRIPTION\tx\ty\tz\n1_at\tna\t1\t2\t3\n2_at\tna\t4\t5\t6\n")
    (tmp_path / "a.cls").write_text(f"3 2 1\n# A B\n{labels}\n")
    study = read_study(tmp_path / "a.txt")
    assert study.expression.shape == (3, 2)
    assert study.annotations["label"].tolist() == read_cls(tmp_path / "a.cls") == ["B", "A", "B"]


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_h5ad(tmp_path, layout):
    anndata = pytest.importorskip("anndata")
    values = np.random.default_rng(0).poisson(0.7, (4, 6))
    obs = pd.DataFrame(
        {"kind": pd.Categorical(["a", None, "b", "a"]), "age": pd.array([1, None, 3, 4], "Int64")},
        index=pd.Index(list("wxyz"), dtype=object),
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(layout(values), obs).write_h5ad(tmp_path / "a.h5ad")
    file = ExpressionFile(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(file.read(), values)
    np.testing.assert_array_equal(file.read(slice(1, 3)), values[1:3])
    assert file.annotations().to_dict("list") == {"kind": ["a", "", "b", "a"], "age": ["1", "", "3", "4"]}


@pytest.mark.parametrize(
    ("genes", "prefix"), [("meta/genes", "meta/Sample_"), ("meta/genes/symbol", "meta/samples/")]
)
def test_archs4_layouts_even_when_square(tmp_path, genes, prefix):
    counts = np.array([[1, 2], [3, 4]])
    with h5py.File(tmp_path / "human.h5", "w") as file:
        file["data/expression"] = counts if prefix == "meta/Sample_" else counts.T
        file[genes] = ["MYC", "TP53"]
        file[f"{prefix}geo_accession"], file[f"{prefix}series_id"] = ["GSM1", "GSM2"], ["GSE1,GSE9", "GSE2"]
    study = read_study(tmp_path / "human.h5")
    np.testing.assert_array_equal(study.expression, counts)
    assert study.annotations.to_dict("list") == {"study": ["GSE1", "GSE2"], "also_in": ['["GSE9"]', ""]}


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("GSE55235_series_matrix.txt.gz", {"comment": "!"}),
        ("GSE55457_series_matrix.txt", {"comment": "!"}),
        ("GSE7621_series_matrix.txt.gz", {"comment": "!"}),
        ("GSE42872_series_matrix.txt.gz", {"comment": "!"}),
        ("Leukemia_hgu95av2.gct", {"skiprows": 2}),
        ("GSE71270.tsv", {}),
        ("ALL_write_table.txt", {}),
    ],
)
def test_real_text_files_agree_with_pandas(shared, name, rows):
    path = shared / "data/formats" / name
    expected = pd.read_csv(path, sep="\t", index_col=0, **rows).select_dtypes("number").T
    found = read_expression(path)
    assert list(found.index) == list(expected.index)
    assert list(found.columns) == list(expected.columns.astype(str))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_real_binary_files_and_annotations(shared):
    folder = shared / "data/formats"
    expected = pd.read_excel(folder / "gene_expression.xlsx", index_col=0, engine="openpyxl").T
    np.testing.assert_array_equal(read_expression(folder / "gene_expression.xlsx"), expected)

    cells = pytest.importorskip("anndata").read_h5ad(folder / "10x_pbmc68k_reduced.h5ad")
    study = read_study(folder / "10x_pbmc68k_reduced.h5ad")
    np.testing.assert_array_equal(study.expression, cells.X)
    assert study.annotations["bulk_labels"].tolist() == cells.obs["bulk_labels"].tolist()

    # The extract is square, so only the depth of each sample shows which way round it is.
    archs4 = folder / "human_matrix_v9_sample_100_100_1.h5"
    with h5py.File(archs4) as file:
        depth = pd.Series(file["meta/samples/readsaligned"][()]).rank()
    assert np.corrcoef(read_expression(archs4).sum(axis=1).rank(), depth)[0, 1] > 0.9

    labels = read_study(folder / "Leukemia_hgu95av2.gct").annotations["label"]
    assert labels.tolist() == [name[:3] for name in labels.index]
    assert "Control" in read_study(folder / "GSE71270.tsv").annotations.loc["GSM1831683", "refinebio_title"]
    with pytest.raises(UserError, match="supplementary files"):
        read_expression(folder / "GSE99709_series_matrix.txt.gz")


def test_an_hdf5_file_whose_expression_is_no_matrix_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "other.h5", "w") as file:
        file.update({"expression/data": [1.0], "genes": ["a"], "samples": ["b"]})
    with pytest.raises(UserError, match="neither a compendium"):
        read_expression(path)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_geo_rows_end_at_a_line_feed_and_platforms_have_no_quotes(write, ending):
    series = write("GSE1_series_matrix.txt", SERIES.replace("sex: F", "sex: F\r").replace("\n", ending))
    assert read_study(series).annotations.to_dict("list") == {"sex": ["F", ""], "age": ["5", "7"]}
    table = 'ID\tTitle\tGene Symbol\n1_at\t"a\r\tMYC\n2_at\tb" c\tTP53\n'
    for head in ("^PLATFORM = GPL1\n!platform_table_begin\n", "#ID = probe\n"):
        assert list(read_expression(series, write("GPL1.txt", (head + table).replace("\n", ending)))) == [
            "MYC",
            "TP53",
        ]
    assert list(read_expression(series, write("bare.txt", table.replace("\r", "")))) == ["MYC", "TP53"]


def test_a_family_file_is_named(write):
    path = write("family.soft", "^DATABASE = GeoMiame\n^SAMPLE = GSM1\n!sample_table_begin\n")
    with pytest.raises(UserError, match=r"SOFT family.*series matrix"):
        read_expression(path)


def test_two_channels_mean_ratios(write):
    path = write("GSE1_series_matrix.txt", SERIES.replace("\n", '\n!Sample_channel_count\t"2"\t"2"\n', 1))
    assert load_study(path).scale == "ratios"
    assert load_study(path, scale="log2").scale == "log2"


def test_gtex_rows_are_numbered_and_an_xls_may_be_text(write):
    gct = "#1.3\n2\t1\t2\t0\nid\tName\tDescription\ta\n0\tENSG01.1\tX\t5\n1\tENSG02.1\tY\t0\n"
    assert list(read_expression(write("a.gct", gct))) == ["ENSG01.1", "ENSG02.1"]
    assert read_expression(write("a.xls", "gene\ta\tb\nMYC\t1\t2\n")).shape == (2, 1)


def test_gctx(tmp_path):
    with h5py.File(tmp_path / "a.gctx", "w") as file:
        file.update({"0/DATA/0/matrix": [[1.5, 2, 3], [4, 5, 6]], "0/META/COL/id": ["a", "b"]})
        file.update({"0/META/ROW/id": ["TP53", "MYC", "EGFR"], "0/META/COL/dose": [1, 2]})
    study = read_study(tmp_path / "a.gctx")
    assert study.expression["MYC"].tolist() == [2, 5] and study.annotations["dose"].tolist() == ["1", "2"]


@pytest.mark.parametrize(("base", "factor"), [(None, np.log2(np.e)), (2, 1), (10, np.log2(10))])
def test_h5ad_records_its_logarithm_even_when_gzipped_or_written_by_r(tmp_path, base, factor):
    anndata = pytest.importorskip("anndata")
    values = np.random.default_rng(0).random((4, 6))
    data = anndata.AnnData(scipy.sparse.csr_matrix(values), uns={"log1p": {"base": base}})
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"].attrs["encoding-type"] = np.bytes_("csr_matrix")
    (packed := tmp_path / "a.h5ad.gz").write_bytes(gzip.compress(path.read_bytes()))
    for source in (data, path, packed):
        np.testing.assert_allclose(load_study(source).expression, values * factor)


def test_archs4_reads_only_the_chosen_bulk_samples(tmp_path, write, counts, log2_cpm):
    with h5py.File(path := tmp_path / "human.h5", "w") as file:
        halves = np.vstack([counts.T // 2, counts.T - counts.T // 2]).astype(np.uint32)
        stored = file.create_dataset("data/expression", data=halves, chunks=(2000, 1), compression="gzip")
        file["meta/genes/symbol"] = [*counts.columns] * 2
        file["meta/samples/geo_accession"] = list(counts.index)
        file["meta/samples/singlecellprobability"] = [0, 0.9, 0, 0, 0.1, 0]
        assert load_study(path).patients.tolist() == ["S0", "S2", "S3", "S4", "S5"]
        assert len(load_study(path, single_cell=True).expression) == 6
        for unchosen in (1, 3):
            stored.id.write_direct_chunk((0, unchosen), b"no gzip")
    summary = prepare_compendium(
        [path], tmp_path / "out.h5", samples=write("chosen.tsv", "sample\nS0\nS1\nS2\nS4\n")
    )
    np.testing.assert_allclose(
        read_expression(summary.output)[counts.columns], log2_cpm(counts)[:5:2], rtol=1e-5
    )
    assert "Left out 1 single-cell samples" in " ".join(summary.lines())
