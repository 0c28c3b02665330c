import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array, csgraph

from dr_models import load_study, prepare_compendium
from dr_models.data.compendium import open_compendium
from dr_models.data.patients import group_samples, linked


def groups(samples=None, column=None, **columns):
    table = pd.DataFrame(columns, samples, dtype=object)
    return group_samples(table, np.arange(len(table)), column).tolist()


@pytest.mark.parametrize(
    "heading",
    [
        "patient",
        "Subject",
        "donor_id",
        "Individual",
        "participant ID",
        "case id",
        "case_submitter_id",
        "_PATIENT",
        "patient number",
        "SUBJID",
        "bcr_patient_barcode",
        "submitted_subject_id",
        "cases.case_id",
        "patient.id.ch1",
        "donors",
        "PatientID",
        "Characteristics[individual]",
        "subject id:ch1",
    ],
)
def test_people_are_found_under_the_usual_names(heading):
    assert groups(**{heading: ["p 1", "P_1", "p2", "", "unknown", "unknown"]}) == [0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "heading", ["patient age", "subject status", "case", "donor sex", "patient group", "donor organoid"]
)
def test_other_columns_name_nobody(heading):
    assert groups(**{heading: ["7", "7"]}) == [0, 1]


def test_a_group_is_no_person_and_the_user_has_the_last_word():
    table = {"individual": ["healthy control", "healthy control", "patient", "patient"], "pair": list("abab")}
    assert groups(**table) == [0, 1, 2, 3]
    assert groups(column="pair", **table) == [0, 1, 0, 1]
    assert groups(column="none", donor=["a", "a"]) == [0, 1]


def test_people_are_found_inside_text_and_beside_coarser_columns():
    cells = ["tissue: liver,donor: D-1,dose: 2", "Donor id: D-1-time: 3", "donor: D2", "tissue: liver"]
    assert groups(characteristics=cells) == [0, 0, 1, 2]
    assert groups(**{"patient id": ["1; time: pre", "1; time: post", "Patient AB", "patient AB"]}) == [
        0,
        0,
        1,
        1,
    ]
    assert groups(patient=list("abcdef"), donor=["living", "related"] * 3) == list(range(6))
    assert groups(["GTEx_liver_1", "GTEx_liver_2", "TCGA_LU_norm_1", "TCGA_LU_norm_2"], x=[""] * 4) == [
        0,
        1,
        2,
        3,
    ]


def test_a_column_named_study_does_not_divide_a_files_patients(counts, tmp_path):
    table = counts[:4].assign(patient=["P1", "P2"] * 2, Study=["before", "before", "week 4", "week 4"])
    assert load_study(table).patients.tolist() == ["P1", "P2"] * 2
    made = prepare_compendium([table, counts[4:].assign(patient="P1")], tmp_path / "c.h5")
    assert load_study(made).patients.factorize()[0].tolist() == [0, 1, 0, 1, 2, 2]


def test_barcodes_hold_across_studies_and_made_up_ids_do_not():
    samples = ["TCGA-A1-A0SB-01A", "b:tcga.a1.a0sb.11A", "GTEX-S32W-1126", "GTEX-S32W-0226", *"wxyz"]
    patients = ["", "", "", "", "ctrl_7", "ctrl_7", "NA12878", "na12878"]
    assert groups(samples, study=["a", "b"] * 4, patient=patients) == [0, 0, 1, 1, 2, 3, 4, 4]


@pytest.mark.parametrize("seed", range(10))
def test_linking_gives_the_connected_components(seed):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random((3, 300)) < 0.3, np.nan, rng.integers(0, 250, (3, 300)))
    graph = coo_array((labels[:, :, None] == labels[:, None]).any(axis=0))
    np.testing.assert_array_equal(linked(*labels), csgraph.connected_components(graph)[1])


@pytest.mark.parametrize("depth", [30e6, 60e6])
@pytest.mark.parametrize("difference", [0.03, 0.02, 0.01])
def test_deep_replicates_stay_and_copies_go(write, tmp_path, depth, difference):
    rng = np.random.default_rng(0)
    tissues = rng.lognormal(0, 2, 12_000) * rng.lognormal(0, 0.7, (10, 12_000))
    shares = np.repeat(tissues, 2, axis=0) * rng.normal(1, difference, (20, 12_000))
    reads = pd.DataFrame(rng.poisson(shares / shares.sum(axis=1, keepdims=True) * depth))
    reads = reads.add_prefix("gene").add_prefix("S", axis=0)
    copies = load_study(reads[:6]).expression.round(2).add_prefix("copy_", axis=0)
    summary = prepare_compendium([write("a.tsv", reads), write("b.tsv", copies)], tmp_path / "out.h5")
    assert summary.copies["same as"].tolist() == list(reads.index[:6])
    samples = open_compendium(tmp_path / "out.h5").samples
    assert samples["sample"].tolist() == list(reads.index)
    in_doubt = summary.samples.index[summary.samples["doubtful"]]
    assert len(in_doubt) or difference > 0.01
    assert all(samples["patient"][row] == samples["patient"][row - 1] != "" for row in in_doubt)


def test_sparse_samples_that_were_scaled_by_gene_are_no_copies():
    reads = np.log1p(np.random.default_rng(0).poisson(np.linspace(0.02, 0.3, 500), (200, 500)))
    assert load_study(pd.DataFrame((reads - reads.mean(0)) / (reads.std(0) + 1e-9))).patients.is_unique
