"""Plain tables, however they were saved."""

import csv
import gzip
import logging

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, read_expression
from dr_models.data.formats import delimited, matrix
from dr_models.data.readers import ExpressionFile, read_study

GENES = ["TP53", "GAPDH", "HLA-A", "ZNF12", "SLC2A1", "MYC", "CD4"]
SAMPLES = ["01005", "01010", "A-1", "B 2"]


@pytest.fixture
def table():
    """Genes in rows."""
    values = np.random.default_rng(0).normal(5, 4, (len(GENES), len(SAMPLES))).round(4)
    values[2, 1] = np.nan
    return pd.DataFrame(values, GENES, SAMPLES)


def assert_same(found, expected):
    assert list(found.index) == list(expected.index)
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy())


def written(tmp_path, text, name="study.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


WAYS = {
    "pandas": lambda t: t.to_csv(),
    "R write.table": lambda t: t.to_csv(
        sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC, na_rep="NA"
    ),
    "R with spaces": lambda t: t.to_csv(sep=" ", index_label=False, na_rep="NA"),
    "R csv2": lambda t: t.to_csv(sep=";", decimal=",", na_rep="NA"),
    "tabs and decimal commas": lambda t: t.to_csv(sep="\t", decimal=","),
    "all quoted, decimal commas": lambda t: t.to_csv(decimal=",", quoting=csv.QUOTE_ALL),
    "Excel UTF-8": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n", na_rep="#N/A"),
    "old Mac": lambda t: t.to_csv(lineterminator="\r"),
    "padded": lambda t: t.to_csv().replace(",", " , "),
    "titles": lambda t: "Supplementary table 1, final\n\n# log2\n" + t.to_csv(),
    "padded title and empty rows": lambda t: "Title,,,\n,,,,\n" + t.to_csv().replace("\n", "\n,,,,\n\n"),
    "footer": lambda t: t.to_csv() + "\nValues are from RMA\n",
    "trailing separator": lambda t: t.to_csv().replace("\n", ",\n"),
    "no last newline": lambda t: t.to_csv().rstrip(),
    "row numbers": lambda t: t.rename_axis("id").reset_index().to_csv(),
    "commented header": lambda t: "#" + t.rename_axis("id").to_csv(sep="\t"),
    "Power Tools": lambda t: "#%guid=1,2\n" * 500 + t.rename_axis("probeset_id").to_csv(sep="\t"),
    "annotation columns": lambda t: t.assign(note='a, "b"', Length=900, chr=1).to_csv(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("transposed", [False, True])
def test_every_ordinary_way_of_saving_gives_the_same_frame(tmp_path, table, way, transposed):
    path = written(tmp_path, WAYS[way](table.T if transposed else table))
    assert_same(read_expression(path), table.T)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["a.tsv.gz", "a.xlsx", "a.parquet"])
def test_other_containers(tmp_path, table, name, transposed):
    saved, path = table.T if transposed else table, tmp_path / name
    if name.endswith("xlsx"):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["A study"]}).to_excel(book, sheet_name="Notes", index=False)
            saved.to_excel(book, sheet_name="Data", startrow=2)
    else:
        saved.to_parquet(path) if name.endswith("parquet") else saved.to_csv(path, sep="\t")
    assert_same(read_expression(path), table.T)


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_come_back_exactly_in_any_number_of_blocks(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "_BLOCK", int(rng.integers(20, 2000)))
    monkeypatch.setattr(matrix, "_IN_MEMORY_BYTES", int(rng.choice([100, 10**6])))
    shape = rng.integers(1, 12), rng.integers(2, 150)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape)
    values[:, 1:][rng.random((shape[0], shape[1] - 1)) < 0.05] = np.nan
    frame = pd.DataFrame(values).add_prefix("sample", axis=0).add_prefix("gene", axis=1)
    separator, decimal = [(",", "."), ("\t", "."), (";", ",")][seed % 3]
    saved = frame.T if seed % 2 else frame
    assert_same(read_expression(written(tmp_path, saved.to_csv(sep=separator, decimal=decimal))), frame)


def test_annotations_of_a_samples_in_rows_table_and_of_the_file_beside_it(tmp_path, table):
    path = written(tmp_path, table.T.assign(tissue=list("aabb"), age=[60, 70.5, 1, 2]).to_csv())
    written(tmp_path, "Sample\tLabel\nB 2\ty\nA-1\tx\n01010\tx\n01005\tNA\n", "study.samples.tsv")
    study = read_study(path)
    assert_same(study.expression, table.T)
    expected = {"tissue": list("aabb"), "age": ["60", "70.5", "1", "2"], "label": ["", "x", "x", "y"]}
    assert study.annotations.to_dict("list") == expected


def test_samples_with_names_like_annotations_or_comments_are_not_lost(tmp_path, table):
    table.columns = ["Control", "Treatment", "#1", "#2"]
    assert_same(read_expression(written(tmp_path, table.to_csv())), table.T)
    assert_same(read_expression(written(tmp_path, table.T.to_csv())), table.T)


def test_a_title_with_a_comma_above_a_narrow_table(tmp_path):
    frame = read_expression(written(tmp_path, "Table 1, final\ngene,a,b\nMYC,1,2\nTP53,3,4\n"))
    assert frame.to_dict("index") == {"a": {"MYC": 1, "TP53": 3}, "b": {"MYC": 2, "TP53": 4}}


def test_counts_whose_ids_are_not_in_the_first_column(tmp_path):
    frame = read_expression(written(tmp_path, "a,gene,b\n5,TP53,6\n7,MYC,0\n"))
    assert_same(frame, pd.DataFrame([[5, 7], [6, 0]], ["a", "b"], ["TP53", "MYC"]))


def test_an_unsettled_orientation_names_the_flag_unless_the_genes_are_known(tmp_path):
    path = written(tmp_path, ",a,b,c\nx,1.5,2,3\ny,4,5,6\n")
    with pytest.raises(UserError, match="--orientation"):
        read_expression(path)
    assert read_expression(path, orientation="genes-in-rows").shape == (3, 2)
    assert list(ExpressionFile(path, known_genes=["A", "B"]).samples) == ["x", "y"]


def test_repeated_genes_are_merged_and_dates_reported(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    frame = read_expression(written(tmp_path, "gene,a,b\nMYC,1,5\n2-Sep,3,3\nMYC,2,NA\n"))
    assert frame["MYC"].tolist() == [2, 5]
    assert "repeated (MYC)" in caplog.text
    assert "dates (2-Sep)" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("gene,a,b\nMYC,1,2\nTP53,3,high\n", "row 'TP53', column 'b': 'high' is not a number"),
        ("gene,a,b\nMYC,1,2\nCD4,1,2\nTP53,3", "cut short"),
        ("gene,a,a\nMYC,1,2\n", "repeats sample ids"),
        ("gene\ta\tb\nMYC\t1,200\t2\n", "thousands"),
        ("gene\ta\tb\n" + "".join(f"g{n}\t{n + 1}.200\t{n + 1}\n" for n in range(30)), "thousands"),
        ("gene;a;b\nMYC;1.200;2,5\n", "other numbers have a point"),
        ("ENSG01\t5\t6\nENSG02\t7\t8\n", "Add a header"),
        ("0610005C13Rik\t5\t6\nAaas\t7\t8\n", "Add a header"),
        ("A1CF\t5\t6\nMYC\t7\t8\n", "Add a header"),
        ("gene,a,b\nMYC,1,2\nTP53,1,2\nTotal,2,4\n", "Total"),
        ("a,b\n1.5,2\n3.5,4\n", "no column of ids"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message) as error:
        read_expression(written(tmp_path, text))
    assert "study.txt" in str(error.value)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.h5", "a.h5ad", "a.parquet", "a.xlsx", "a.csv"])
def test_damaged_files_are_named(tmp_path, table, name):
    (tmp_path / name).write_bytes(gzip.compress(table.to_csv().encode())[:60])
    with pytest.raises(UserError, match=name):
        read_expression(tmp_path / name)


def test_an_overlong_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("dr_models.data.text.MAX_LINE", 100)
    with pytest.raises(UserError, match="line of over 100"):
        read_expression(written(tmp_path, "a," * 100))
