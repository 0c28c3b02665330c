import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dr_models import UserError, load_study, prepare_compendium, read_expression, run_benchmark
from dr_models.data.fetch import download

GENES = {"7157": "TP53", "1956": "EGFR", "4609": "MYC", "60": "ACTB"}
MATRIX = "series/GSE1nnn/GSE1234/matrix/GSE1234{}_series_matrix.txt.gz"
COUNTS = "download/?type=rnaseq_counts&acc=GSE1234&format=file&file=GSE1234_raw_counts_GRCh38.p13_NCBI.tsv.gz"
ANNOT = "platforms/GPLnnn/GPL96/annot/GPL96.annot.gz"
TABLE = "^PLATFORM = GPL96\n!platform_table_begin\nID\tGene symbol\n{}!platform_table_end\n".format(
    "".join(f"p{entrez}_at\t{gene}\n" for entrez, gene in GENES.items())
)


def packed(text):
    return gzip.compress(text.encode())


def matrix(platform="GPL96", samples=("GSM1", "GSM2"), empty=False):
    rows = [
        ["!Series_title", "Simulated"],
        ["!Sample_geo_accession", *samples],
        ["!Sample_characteristics_ch1", "disease: a", "disease: b"],
        ["!Sample_platform_id", platform, platform],
        ["!series_matrix_table_begin"],
        ["ID_REF", *samples],
        *([f"p{entrez}_at", f"{5 + at}.5", f"{12 - at}.25"] for at, entrez in enumerate(GENES) if not empty),
        ["!series_matrix_table_end"],
    ]
    return packed("".join("\t".join(row) + "\n" for row in rows))


@pytest.fixture(autouse=True)
def series(geo, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(download._RETRY, "backoff_factor", 0)
    geo.files |= {MATRIX.format(""): matrix(), ANNOT: packed(TABLE)}


def cached():
    return sorted(path.name for path in Path("cache").rglob("*") if path.is_file() and path.suffix != ".lock")


def test_an_accession_is_a_study_and_is_fetched_once(geo):
    study = load_study("gse1234", label="disease")
    assert study.expression.loc["GSM1", "EGFR"] == 6.5
    assert study.annotations["label"].tolist() == ["a", "b"]
    assert read_expression("GSE1234").columns[0] == "p7157_at"
    assert geo.asked == [MATRIX.format(""), ANNOT]


def test_a_file_of_that_name_goes_first(geo):
    Path("GSE1234").write_text("gene\ta\tb\nTP53\t1.5\t2.5\nEGFR\t3.5\t4.5\nMYC\t5.5\t6.5\n")
    assert read_expression("GSE1234").index.tolist() == ["a", "b"]
    assert geo.asked == []


def test_fetch_copies_the_files_and_replaces_no_other(command):
    for _ in range(2):
        command("fetch", "GSE1234", "-o", "GSE1234")
    copy = load_study("GSE1234/GSE1234_series_matrix.txt.gz", probes="GSE1234/GPL96.annot.gz")
    assert copy.expression.equals(load_study("GSE1234").expression)
    Path("GSE1234/GPL96.annot.gz").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        command("fetch", "GSE1234", "-o", "GSE1234")
    with pytest.raises(UserError, match="not the accession of a GEO series"):
        command("fetch", "../GSE1234")


def test_of_several_platforms_one_must_be_chosen(geo, command):
    del geo.files[MATRIX.format("")]
    geo.files |= {
        MATRIX.format("-GPL96"): matrix(),
        MATRIX.format("-GPL97"): matrix("GPL97", ("GSM3", "GSM4")),
    }
    with pytest.raises(UserError, match=r"GSE1234-GPL96 \(2 samples\), GSE1234-GPL97"):
        load_study("GSE1234")
    with pytest.raises(UserError, match="no platform GPL5"):
        load_study("GSE1234-GPL5")
    assert load_study("GSE1234-GPL96").expression.index.tolist() == ["GSM1", "GSM2"]
    command("fetch", "GSE1234", "-o", "out")
    assert len(list(Path("out").glob("*_series_matrix.txt.gz"))) == 2


def test_without_ncbis_annotation_only_the_table_of_the_family_file_is_kept(geo, caplog):
    del geo.files[ANNOT]
    assert load_study("GSE1234").expression.columns[0] == "p7157_at"
    assert "no table of gene symbols for the platform GPL96" in caplog.text
    geo.files["platforms/GPLnnn/GPL96/soft/GPL96_family.soft.gz"] = packed(TABLE + "^SAMPLE = GSM1\n" * 1000)
    assert sorted(load_study("GSE1234").expression) == sorted(GENES.values())
    assert gzip.decompress(next(Path("cache").rglob("GPL96*")).read_bytes()).decode() == TABLE


def test_a_sequencing_series_gives_ncbis_counts_with_its_annotations(geo):
    geo.files[MATRIX.format("")] = matrix("GPL11154", empty=True)
    with pytest.raises(UserError, match="supplementary files"):
        load_study("GSE1234")
    counts = pd.DataFrame({"GeneID": list(GENES), "GSM1": [250_000] * 4, "GSM2": [0, 10, 200, 3000]})
    geo.files[COUNTS] = packed(counts.to_csv(sep="\t", index=False))
    study = load_study("GSE1234", label="disease", scale="counts")
    assert 2 ** study.expression.loc["GSM1", "TP53"] == pytest.approx(250_001)
    assert study.annotations["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize("faults", [[503, 429], ["cut", "cut"]])
def test_passing_faults_are_retried(geo, faults):
    geo.faults += faults
    assert load_study("GSE1234").expression.shape == (2, 4)


@pytest.mark.parametrize(
    ("accession", "faults", "cause"),
    [
        ("GSE99", [], "no series matrix for GSE99"),
        ("GSE1234", ["cut"] * 3, "cut short or damaged"),
        ("GSE1234", [503] * 4, "GEO failed"),
        ("GSE1234", [302], "no other host is contacted"),
    ],
)
def test_failures_name_their_cause_and_leave_no_file(geo, accession, faults, cause):
    geo.faults, geo.onward = faults.copy(), f"http://localhost:{geo.server_port}/"
    with pytest.raises(UserError, match=cause):
        load_study(accession)
    assert cached() == []


def test_a_file_that_is_cut_on_the_server_and_no_network(geo):
    geo.files[MATRIX.format("")] = matrix()[:-9]
    with pytest.raises(UserError, match="cut short or damaged"):
        load_study("GSE1234")
    geo.shutdown()
    geo.server_close()
    with pytest.raises(UserError, match="cannot be reached"):
        load_study("GSE1234")
    assert cached() == []


def test_real_series_by_accession_and_in_a_manifest(real_geo, shared):
    formats = shared / "data" / "formats"
    Path("inputs.tsv").write_text("path\tstudy\nGSE55457\tsecond\n")
    joined = load_study(prepare_compendium(["GSE55235", "inputs.tsv"], "joined.h5"))
    assert joined.annotations["study"].value_counts().to_dict() == {"GSE55235": 30, "second": 33}
    from_files = load_study(
        formats / "GSE55235_series_matrix.txt.gz", probes=formats / "GPL96.txt.gz"
    ).expression
    pd.testing.assert_frame_equal(
        joined.expression[:30], from_files, check_like=True, check_dtype=False, check_names=False
    )
    Path("index.tsv").write_text("id\nGSE55235\n")
    shutil.copy(shared / "data" / "studies" / "GSE55235.samples.tsv", ".")
    few = {"representations": ["gene"], "penalties": ["weighted_ridge"], "schemes": ["train90"], "n_jobs": 1}
    assert run_benchmark("index.tsv", n_repeats=1, n_permutations=0, **few)["mcc"].item() > 0.7
    with pytest.raises(UserError, match="only for human RNA-seq"):
        load_study("GSE99709")
