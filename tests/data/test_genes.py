import numpy as np
import pandas as pd

from dr_models.data.genes import align_genes, excel_dates


def test_spelling_does_not_lose_genes():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[" myc", "ENSG01.12", "HLA.A", "other", "AC1.2"])
    aligned = align_genes(frame, ["HLA-A", "absent", "MYC", "ENSG01", "AC1.1"])
    np.testing.assert_array_equal(aligned, [[3, np.nan, 1, 2, np.nan]])


def test_order_does_not_matter_even_with_repeats():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5, 40)), columns=rng.integers(0, 20, 40).astype(str))
    expected = frame.T.groupby(level=0).max().T
    for _ in range(5):
        aligned = align_genes(frame.iloc[:, rng.permutation(40)], expected.columns)
        np.testing.assert_array_equal(aligned, expected.astype(np.float32))


def test_genes_that_differ_only_in_case_stay_apart():
    assert align_genes(pd.DataFrame([[1, 2]], columns=["Dl", "dl"]), ["dl", "Dl"]).tolist() == [[2, 1]]


def test_no_shared_gene_gives_nan():
    assert np.isnan(align_genes(pd.DataFrame([[1]], columns=["a"]), ["b", "c"])).all()


def test_dates():
    dates = ["2-Sep", "01-Mar", "Sep-02", "2020-09-02", "9/2/2020"]
    assert excel_dates([*dates, "SEPT2", "MARCH1", "DEC1", "OCT4", "7157"]) == dates
