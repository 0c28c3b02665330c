import numpy as np
import pandas as pd
import pytest

from dr_models import UserError
from dr_models.compendium.splits import Part, described_samples, holds_out_studies, split_samples
from dr_models.data.compendium import open_compendium


def table(n=400):
    rows = np.arange(n)
    return pd.DataFrame(
        {"sample": rows.astype(str), "study": [f"GSE{row // 20}" for row in rows], "patient": ""}
    )


def split(samples, copies=None, **options):
    options = {"by": "sample", "shares": (0.15, 0.15), "exclude_studies": [], "seed": 0} | options
    return split_samples(samples, np.arange(len(samples)) if copies is None else copies, **options)


def test_shares_and_seed():
    parts = split(table())
    assert np.bincount(parts).tolist() == [280, 60, 60]
    assert (parts == split(table())).all()
    assert (parts != split(table(), seed=1)).any()


@pytest.mark.parametrize("by", ["sample", "study"])
@pytest.mark.parametrize("seed", range(5))
def test_patients_copies_and_studies_stay_together(by, seed):
    samples, copies = table(), np.arange(400)
    samples.loc[:79, "patient"] = [f"TCGA-AA-{row % 40:04}" for row in range(80)]
    copies[380:] = np.arange(100, 120)
    parts = pd.Series(split(samples, copies, by=by, seed=seed))
    assert (parts[:40].to_numpy() == parts[40:80].to_numpy()).all()
    assert (parts == parts[copies].to_numpy()).all()
    known = parts == Part.KNOWN_STUDIES
    assert (parts[~known].groupby(samples["study"]).nunique().max() == 1) == (by == "study")
    assert parts[~known].nunique() == 3
    assert known.any() == (by == "study")
    assert set(samples["study"][known]) <= set(samples["study"][parts == Part.TRAINING])


@pytest.mark.parametrize(
    ("sizes", "by_study"),
    [([20] * 20, True), ([50] * 8, False), ([380] + [1] * 20, False), ([250] + [10] * 15, True)],
)
def test_whole_studies_are_held_out_where_there_are_enough(sizes, by_study):
    samples = table().assign(study=np.repeat(range(len(sizes)), sizes).astype(str))
    parts = split(samples, by="auto")
    assert holds_out_studies(parts, samples["study"].to_numpy()) == by_study
    assert 40 <= (parts == Part.TEST).sum() <= 80


def test_studies_that_share_patients_count_as_one():
    samples = table().assign(patient=[f"TCGA-AA-{row % 100:04}" for row in range(400)])
    assert (split(samples, by="auto") == split(samples)).all()


def test_a_final_fit_trains_on_all_that_is_not_excluded():
    assert (split(table(5), by="auto", shares=(0, 0)) == Part.TRAINING).all()
    parts = split(table(), by="auto", shares=(0, 0), exclude_studies=["GSE0"])
    assert np.bincount(parts).tolist() == [380, 0, 0, 20]


def test_counted_patients_belong_to_their_study():
    samples = table().assign(patient=[str(row % 20 // 2) for row in range(400)])
    parts = split(samples, exclude_studies=["GSE0"])
    assert (parts == Part.EXCLUDED).sum() == 20
    assert (parts[::2] == parts[1::2]).all()


def test_excluding_a_study_excludes_its_copies_and_patients():
    samples, copies = table().assign(also_in=""), np.arange(400)
    samples.loc[[0, 50], "patient"] = "GTEX-1117F"
    samples.loc[70, "also_in"] = '["GSE0"]'
    copies[90] = 1
    excluded = split(samples, copies, exclude_studies=["GSE0"]) == Part.EXCLUDED
    assert np.flatnonzero(excluded).tolist() == [*range(20), 50, 70, 90]


def test_seen_rows_stay_in_training():
    seen = split(table()) == Part.TRAINING
    assert (split(table(), seed=1, seen=seen)[seen] == Part.TRAINING).all()


@pytest.mark.parametrize(
    ("n", "options", "cause"),
    [
        (5, {}, "too few"),
        (40, {"by": "study"}, "separate studies"),
        (40, {"exclude_studies": ["x"]}, "names x"),
    ],
)
def test_refusals(n, options, cause):
    with pytest.raises(UserError, match=cause):
        split(table(n), **options)


def test_an_accession_stays_together():
    parts = split(table().assign(sample=[f"GSE{row // 200}:GSM{row % 200}" for row in range(400)]))
    assert (parts[:200] == parts[200:]).all()


def test_the_table_beside_a_study_names_its_patients(compendium, tmp_path):
    (path := tmp_path / "a.h5").write_bytes(compendium.read_bytes())
    samples = open_compendium(path).samples
    samples[["sample"]].assign(Donor=[f"NA{10000 + row // 4}" for row in range(240)]).to_csv(
        tmp_path / "a.samples.tsv", sep="\t", index=False
    )
    assert (split(described_samples(open_compendium(path))).reshape(-1, 4).std(axis=1) == 0).all()
