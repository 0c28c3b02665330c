import pytest

from dr_models import UserError, read_expression
from dr_models.data.probes import read_probe_map
from dr_models.data.readers import ExpressionFile, read_study

MAPS = {
    "two columns": "probe\tgene\n1_at\tMYC\n2_at\tMYC\n3_at\tTP53\n4_at\tA\n4_at\tB\n5_at\t\n",
    "no header": "1_at,MYC\n2_at,MYC\n3_at,TP53\n",
    "symbols first": "symbol;probe\nMYC;1_at\nMYC;2_at\nTP53;3_at\n",
    "from R": '"","probe_id","symbol"\n"1","1_at","MYC"\n"2","2_at","MYC"\n"3","3_at","TP53"\n',
    "platform": "^PLATFORM = GPL1\n!platform_table_begin\nID\tTitle\tGene Symbol\n"
    '1_at\t"x\tMYC\n2_at\t\tMYC /// MYC\n3_at\t\tTP53\n4_at\t\tA /// B\n!platform_table_end\n6_at\t\tC\n',
    "assignments": "#ID = probe\nID\tgene_assignment\n1_at\tNM_1 // MYC // x /// NM_2 // MYC // y\n"
    "2_at\tNM_1 // MYC // x\n3_at\tNM_3 // TP53 // z\n5_at\t---\n",
}


@pytest.fixture
def study(tmp_path):
    (path := tmp_path / "study.csv").write_text(
        "id,a,b,c\n1_at,1,2,900\n2_at,3,4,5\n3_at,6,7,8\n4_at,9,9,9\n"
    )
    return path


@pytest.mark.parametrize("kind", MAPS)
def test_the_probe_with_the_highest_median_stands_for_its_gene(tmp_path, study, kind):
    (probes := tmp_path / "map.txt").write_text(MAPS[kind])
    assert read_expression(study, probes).to_dict("list") == {"MYC": [3, 4, 5], "TP53": [6, 7, 8]}


def test_an_earlier_choice_goes_before_the_rule(tmp_path, study):
    (probes := tmp_path / "map.txt").write_text(MAPS["no header"])
    found = read_study(study, probes, chosen_probes={"MYC": "elsewhere_at /// 1_at /// 2_at"})
    assert found.expression["MYC"].tolist() == [1, 2, 900]
    assert ExpressionFile(study, probes).probes == {"MYC": "2_at", "TP53": "3_at"}


def test_ensembl_versions_map_and_symbols_pass_through(tmp_path):
    (probes := tmp_path / "map.txt").write_text("ENSG01\tMYC\nENSG02.3\tTP53\n")
    for ids in (["ENSG01.12", "ensg02"], ["MYC", "TP53"]):
        (path := tmp_path / "a.csv").write_text("gene,a,b\n{},1,2\n{},3,4\n".format(*ids))
        assert read_expression(path, probes).to_dict("list") == {"MYC": [1, 2], "TP53": [3, 4]}


def test_the_wrong_platform_shows_ids_from_both_sides(tmp_path, study):
    (probes := tmp_path / "map.txt").write_text("ILMN_1\tMYC\nILMN_2\tTP53\n")
    with pytest.raises(UserError, match=r"1_at.*ILMN_1"):
        read_expression(study, probes)


def test_real_platforms(shared):
    folder = shared / "data/formats"
    assert read_probe_map(folder / "GPL96.txt.gz")["1053_AT"] == "RFC2"
    assert read_probe_map(folder / "GPL97.annot.gz")["200001_AT"] == "CAPNS1"
    assert len(read_probe_map(folder / "GPL570_probe_to_symbol.tsv")) == 37_661
