"""`load_study`: what is a gene and what a sample, labels, and the clinical tables of portals."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dr_models import UserError, load_study, read_expression


@pytest.fixture
def logs(counts, log2_cpm):
    return log2_cpm(counts).iloc[:, :300].round(3)


@pytest.mark.parametrize("features", ["human", "mouse", "numbered"])
@pytest.mark.parametrize("form", ["csv", "transposed", "parquet", "frame"])
def test_numeric_annotations_are_no_genes_and_do_not_decide_the_scale(logs, features, form, tmp_path):
    names = {
        "human": logs.columns,
        "mouse": logs.columns.str.capitalize(),
        "numbered": map("M{}".format, range(300)),
    }
    logs = logs.set_axis(list(names[features]), axis=1)
    before = {"response": [0, 1] * 3, "total_reads": np.arange(6) + 3e7, "ECOG": range(6), "RIN": 7.5}
    table = pd.concat([pd.DataFrame(before, logs.index), logs], axis=1).assign(Ki67=[1, 2, 3] * 2)
    table.insert(150, "DSS.time", np.arange(6) * 400.5)
    table.insert(90, "survivalTime", np.arange(6) * 1.5)
    source = table
    if form == "parquet":
        table.to_parquet(source := tmp_path / "a.parquet")
    elif form != "frame":
        (table.T if form == "transposed" else table).to_csv(source := tmp_path / "a.csv")
    study = load_study(source)
    assert list(study.expression.columns) == list(logs.columns)
    np.testing.assert_array_equal(study.expression, logs)
    assert set(study.annotations) == {*before, "Ki67", "DSS.time", "survivalTime"}
    assert study.annotations["response"].tolist() == ["0", "1"] * 3


def test_an_annotation_with_a_genes_name_shields_no_other(logs):
    others = {"Y": 0.5, "EFS": [0, 1] * 3, "DV200": 70.5, "nCount_RNA": 9.5, "pCR": [1.5, 0] * 3, "PC1": 0.1}
    found = load_study(logs.assign(**others, CRP=3.3, TNM=1.5))
    assert set(found.annotations) == {*others, "TNM"}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("style", "added"),
    [
        (str, "ORF1ab S ORF3a EGFP Cas9"),
        (str.capitalize, "Zfp940 Zfy1 Vmn2r122 Csprs tdTomato"),
        (lambda name: f"{name[:3].lower()}x-{len(name)}{name}", "age-1 pfs Rin"),
        ("HALLMARK_{}".format, "HALLMARK_INTERFERON_RESPONSE"),
        ("{} acid".format, "HDL_fraction"),
    ],
)
def test_other_species_genes_and_other_features_stay(logs, style, added, transposed):
    names = [style(name) for name in logs.columns]
    at = 100 if "pfs" in added else 300
    names[at - len(added.split()) : at] = added.split()
    table = logs.set_axis(names, axis=1)
    assert list(load_study(table.T if transposed else table).expression.columns) == names


def test_labels_that_only_count_their_rows_go_by_position(logs):
    found = load_study(logs.set_axis(range(1, 7)), labels=pd.Series(list("ababab")))
    assert found.annotations["label"].tolist() == list("ababab")


def test_genes_with_odd_names_stay(logs):
    odd = ["5S_rRNA", "AC012345.1", "RP11-34P13.7", "OS9", "Y_RNA", "REST", "SET", "snoU13"]
    table = logs.set_axis([*logs.columns[:-8], *odd], axis=1)
    assert load_study(table).expression.shape == (6, 300)


@pytest.mark.parametrize(
    "others",
    [
        "baseMean log2FoldChange lfcSE stat pvalue padj",
        "logFC AveExpr t P.Value adj.P.Val",
        "logFC logCPM LR PValue FDR",
        "CI.L CI.R baseVar mean_ctrl SD GC DetPval pvalue0",
        "A_vs_B.log2FoldChange A_vs_B.padj",
        "B.Detection_Pval F.Detection_Pval Detection.Pval.2 B.BEAD_STDERR",
    ],
)
def test_statistics_are_no_samples(write, logs, others):
    samples = logs[:3].set_axis(["FDR_1", "F", "B"])
    statistics = pd.DataFrame(
        np.random.default_rng(0).random((len(others.split()), 300)), others.split(), logs.columns
    )
    found = read_expression(write("a.tsv", pd.concat([samples, statistics])))
    assert list(found.index) == ["FDR_1", "F", "B"]
    with pytest.raises(UserError, match="test results"):
        read_expression(write("a.tsv", statistics))


def test_samples_with_names_like_statistics_or_people_stay(write, logs):
    names = ["stat_1", "Reference", "Mouse", "Individual", "GC_1", "SD_2"]
    assert list(read_expression(write("a.tsv", logs.set_axis(names))).index) == names


def test_p_values_under_any_name_stop(write, logs):
    logs.iloc[1] = np.random.default_rng(0).random(300)
    with pytest.raises(UserError, match="S1 lie between 0 and 1"):
        load_study(write("a.tsv", logs))


def test_of_several_measures_for_each_sample_the_reads_are_taken(write, counts):
    both = pd.concat([(counts / 7).add_suffix("_FPKM", axis=0), counts.add_suffix("_count", axis=0)])
    firehose = "Hybridization REF\tS0\tS0\tS1\tS1\ngene_id" + "\traw_count\tscaled_estimate" * 2 + "\n"
    firehose += "".join(f"{gene}\t{a}\t1e-6\t{b}\t2e-6\n" for gene, (a, b) in counts[:2].items())
    for content, expected in [(both, counts), (firehose, counts[:2])]:
        found = read_expression(write("a.tsv", content))
        assert list(found.index) == list(expected.index)
        np.testing.assert_array_equal(found, expected)


def test_a_frame_and_an_anndata_are_read_as_their_files_are(write, counts, human, tmp_path):
    anndata = pytest.importorskip("anndata")
    table = counts.set_axis(human["ensembl"].tolist(), axis=1)
    obs = pd.DataFrame({"Donor": list("aabbcc"), "disease": [1, 0] * 3}, counts.index.astype(object))
    data = anndata.AnnData(
        scipy.sparse.csr_matrix(table), obs, pd.DataFrame(index=table.columns.astype(object))
    )
    write("a.samples.tsv", obs.to_csv(sep="\t", index_label="sample"))
    expected = load_study(write("a.tsv", table), label="disease")
    frames = table.join(obs), table.join(obs).reset_index(names="sample")
    found = [load_study(source, label="disease") for source in (data, *frames)]
    for study in [*found, load_study(table.T, labels=obs, label="disease")]:
        pd.testing.assert_frame_equal(study.expression, expected.expression)
        assert study.patients.tolist() == list("aabbcc")
        assert study.annotations["label"].tolist() == ["1", "0"] * 3


@pytest.mark.parametrize(
    "as_labels", [list, pd.Series, lambda labels: {f"S{n}": x for n, x in enumerate(labels)}]
)
def test_classes_are_merged_and_chosen(logs, as_labels):
    labels = as_labels(["Tumour", "tumor", "normal", "TUMOUR", "other", ""])
    study = load_study(logs, labels=labels, merge={"tumor": "tumour"}, classes=["tumour", "Normal"])
    assert study.annotations["label"].tolist() == ["Tumour", "Tumour", "normal", "Tumour"]
    np.testing.assert_array_equal(study.expression, logs[:4])
    for wrong in ({"classes": "tumour,healthy"}, {"merge": ["healthy=normal"]}):
        with pytest.raises(UserError, match=r"names healthy, which no sample has.*Tumour"):
            load_study(logs, labels=labels, **wrong)


CLINICAL = {
    "cBioPortal": "#Patient Id\tGrade\n#Id\tgrade\n#STRING\tSTRING\n#P\tP\n#1\t9\nPATIENT_ID\tGRADE\n{rows}",
    "biotab": "bcr_patient_barcode\tgrade\nbcr_patient_barcode\tgrading\nCDE_ID:2003\tCDE_ID:\n{rows}",
    "GDC": "cases.submitter_id\tdiagnoses.grade\ttreatment\n{twice}",
    "ArrayExpress": "Source Name\tCharacteristics[grade]\tLabel\n{twice}",
    "Xena, through R": "sample\tgrade\n{dotted}",
}


@pytest.mark.parametrize("portal", CLINICAL)
@pytest.mark.parametrize("missing", ["[Not Available]", "'--"])
def test_samples_find_their_patients_rows(write, logs, portal, missing):
    logs.index = [f"TCGA-ZZ-000{n // 2}-{kind}A-11R-A144-07" for n, kind in enumerate(["01", "11"] * 3)]
    grades = {"TCGA-ZZ-0002": missing, "TCGA-ZZ-0000": "high", "TCGA-ZZ-0001": "low", "TCGA-ZZ-0009": "low"}
    rows = [f"{patient}\t{grade}" for patient, grade in grades.items()]
    content = CLINICAL[portal].format(
        rows="".join(f"{row}\n" for row in rows),
        twice="".join(f"{row}\t{more}\n" for row in rows for more in ("drug", "radiation")),
        dotted="".join(
            f"{p.replace('-', '.')}.{kind}\t{g}\n" for p, g in grades.items() for kind in ("01", "11A")
        ),
    )
    study = load_study(logs, labels=write("clinical.txt", content), label="Grade")
    assert study.annotations["label"].tolist() == ["high", "high", "low", "low", "", ""]
    assert study.patients.tolist() == [name[:12] for name in logs.index]


def test_a_patients_rows_must_agree_on_what_is_asked_for(write, logs):
    labels = write("labels.tsv", "patient\tgrade\tdrug\nS0\thigh\ta\nS0\thigh\tb\nS1\tlow\ta\n")
    assert load_study(logs, labels=labels, label="grade").annotations["label"].tolist()[:3] == [
        "high",
        "low",
        "",
    ]
    with pytest.raises(UserError, match="differing rows for S0: drug is a and b"):
        load_study(logs, labels=labels, label="drug")


def test_what_is_no_study_is_named():
    with pytest.raises(UserError, match="this is a ndarray"):
        load_study(np.ones((3, 3)))
