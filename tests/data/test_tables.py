import numpy as np
import pandas as pd
import pytest

from dr_models import UserError
from dr_models.data.matching import match_samples
from dr_models.data.tables import read_table, to_numbers

IDS = ["01005", "A-1", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "sample,label,time\n01005,none,1.125\nA-1,x y,\nb,,30\n",
        "\ufeffTitle;;\r\n;;\r\nSample ID;LABEL;Time\r\nb;NA;30\r\n01005;none;1,125\r\nA-1; x y ;-\r\n;;\r\n",
        '"label"\t"time"\n"X01005"\t"none"\t1.125\n"A.1"\t"x y"\tNA\n"b"\tNA\t30\n',
        "# exported\n,label,time,\n1005,none,1.125,\nA-1,x y,n/a,\nb,,3e1,\nextra,z,1,\n",
    ],
)
def test_every_way_of_saving_gives_the_same_labels(tmp_path, text):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    table = match_samples(read_table(path, ["sample", "label", "time"]), IDS, path)
    assert list(table.index) == IDS
    assert table["label"].tolist() == ["none", "x y", ""]
    np.testing.assert_array_equal(to_numbers(table["time"]), [1.125, np.nan, 30])


def test_a_workbook_and_a_cls_file(tmp_path):
    pd.DataFrame({"id": [7, 8], "label": ["a", "b"]}).to_excel(tmp_path / "a.xlsx", index=False)
    (tmp_path / "a.cls").write_text("2 2 1\n# b a\nb a\n")
    for path in (tmp_path / "a.xlsx", tmp_path / "a.cls"):
        assert match_samples(read_table(path, ["label"]), ["8", "7"], path)["label"].tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,group\nb,x\n", "column named 'label'.*sample, group"),
        ("sample,label\nGSM1,x\n", "01005.*GSM1"),
        ("sample,label\n01005,x\nA-1,x\nb,x\nb,y\n", "differing rows for b"),
        ("sample,label\n1005,x\n001005,y\nA-1,x\nb,x\n", "no row for 1 of the 3"),
        ("sample,label\n01005,x\nA-1,x, y\nb,x\n", "3 cells"),
        ("\n", "empty"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, message):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        match_samples(read_table(path, ["sample", "label"]), IDS, path)


def test_commas():
    assert to_numbers(pd.Series(["1,5", "2,250"])).tolist() == [1.5, 2.25]
    assert to_numbers(pd.Series(["1,200.5", "7"])).tolist() == [1200.5, 7]
    assert to_numbers(pd.Series(["7,430"] * 100)).tolist() == [7.43] * 100
    for cell in ("1,200", "soon"):
        with pytest.raises(UserError, match=f"'time', entry 2: '{cell}'"):
            to_numbers(pd.Series(["7", cell], name="time"))


def test_a_sample_whose_id_starts_with_a_hash_is_no_remark(tmp_path):
    (path := tmp_path / "labels.csv").write_text("sample,label,patient\n#1,a,\n# checked, twice\n#2,b,p\n")
    assert read_table(path, ["sample", "label"])["label"].tolist() == ["a", "b"]
