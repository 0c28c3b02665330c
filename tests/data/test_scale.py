import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, load_study, prepare_compendium, read_expression
from dr_models.data.scale import detect_scale, to_log2


@pytest.fixture
def logs():
    return pd.DataFrame(np.random.default_rng(0).normal(6, 2.5, (6, 500)).clip(0))


def test_logs_and_linear_values(logs):
    assert to_log2(logs) is logs
    np.testing.assert_allclose(to_log2(2**logs - 1), logs, atol=1e-12)
    np.testing.assert_allclose(to_log2(logs * np.log(2), "ln"), logs)


def test_whole_intensities_of_an_array_are_not_taken_for_counts(logs, tmp_path):
    (2**logs - 1).round().add_suffix("_at").to_csv(tmp_path / "a.csv")
    assert detect_scale(read_expression(tmp_path / "a.csv"), "array") == "linear"


def test_counts_do_not_depend_on_depth_or_unassigned_reads(logs):
    counts = (2**logs - 1).round()
    converted = to_log2(counts)
    np.testing.assert_allclose((2**converted - 1).sum(axis=1), 1e6)
    deeper = counts.mul(np.arange(1, 7), axis=0).assign(__no_feature=1e7)
    np.testing.assert_allclose(to_log2(deeper).iloc[:, :-1], converted)
    assert detect_scale(counts + 0.5 * (counts > 500), "estimated") == "counts"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda logs: logs * 5, "--scale"),
        (lambda logs: (2**logs).round(), "rounded intensities"),
        (lambda logs: pd.concat([logs[:3], 2 ** logs[3:]]), "mix log2 and linear"),
        (lambda logs: logs.replace(0, -np.inf), "infinite"),
    ],
)
def test_doubtful_values_stop(logs, change, message):
    with pytest.raises(UserError, match=f"a.tsv.*{message}"):
        to_log2(change(logs), source="a.tsv")


@pytest.mark.parametrize("depth", [0.05, 1, 30])
def test_normalised_counts_give_the_values_of_the_raw_ones_also_alone(counts, log2_cpm, depth):
    reads = pd.DataFrame(np.random.default_rng(0).poisson(counts * depth), counts.index, counts.columns)
    normalised = reads.div(np.linspace(0.6, 1.7, 6), axis=0).round(3)
    for rows in (slice(None), slice(2, 3)):
        np.testing.assert_allclose(load_study(normalised[rows]).expression, log2_cpm(reads)[rows], atol=2e-3)


def test_values_per_million_stay_as_they_are_even_for_some_genes(counts, log2_cpm):
    lengths = np.random.default_rng(0).lognormal(0, 1, 3000)
    expected = log2_cpm(counts / lengths).iloc[:, :1000]
    np.testing.assert_allclose(load_study(2**expected - 1).expression, expected, atol=1e-9)


def test_counts_per_ten_thousand_are_no_logarithms(counts, log2_cpm):
    np.testing.assert_allclose(
        load_study(counts.div(counts.sum(axis=1), axis=0) * 1e4).expression, log2_cpm(counts)
    )


def test_whole_numbered_logs_are_no_counts(counts, log2_cpm):
    assert load_study(log2_cpm(counts).round()).scale == "log2"


@pytest.mark.parametrize("block", [3000, 10**7])
@pytest.mark.parametrize("row", [0, 250])
def test_one_unlogged_sample_is_named(block, row, monkeypatch):
    monkeypatch.setattr("dr_models.data.readers.BLOCK_VALUES", block)
    table = pd.DataFrame(np.random.default_rng(0).gamma(2, 1.2, (300, 300))).add_prefix("gene")
    table.iloc[row] = 2 ** table.iloc[row]
    with pytest.raises(UserError, match=f"mix log2 and linear values: {row} differ"):
        load_study(table)


@pytest.mark.parametrize("change", [lambda x: x * np.log(2), lambda x: x * np.log10(2), lambda x: x - 7])
def test_a_few_samples_in_other_logs_or_centred_are_named(change):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(7, 2, 2500) + rng.normal(0, 0.5, (10, 2500))).add_prefix("gene")
    table.iloc[3:5] = change(table.iloc[3:5])
    with pytest.raises(UserError, match="3, 4 seem to be centred, or in ln or log10"):
        load_study(table)


def test_unlogged_ratios_are_logged(logs):
    np.testing.assert_allclose(to_log2(2 ** (logs - 6), "ratios"), logs - 6, atol=1e-12)


@pytest.mark.parametrize("base", [np.e, 10])
def test_other_logs_of_values_per_million_are_converted(log2_cpm, base):
    expected = log2_cpm(
        pd.DataFrame(np.random.default_rng(0).lognormal(0, 1.5, (4, 15_000))).add_prefix("gene")
    )
    np.testing.assert_allclose(load_study(expected / np.log2(base)).expression, expected)


@pytest.mark.parametrize("base", [2, np.e, 10])
def test_the_base_of_logged_counts_shows_in_their_steps(counts, base):
    expected = np.log2(counts / 1.3 + 1)
    np.testing.assert_allclose(
        load_study((expected / np.log2(base)).round(4)).expression, expected, atol=2e-4
    )


@pytest.mark.parametrize(
    ("change", "cause", "stated"),
    [(lambda x: x - x.mean(), "ratios or centred", None), (lambda x: x * np.log(2), "ln or log10", "ln")],
)
def test_other_scales_join_a_compendium_only_when_asked(write, tmp_path, change, cause, stated):
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.normal(7, 2, 2500) + rng.normal(0, 0.5, (12, 2500))).add_prefix("gene")
    values = values.add_prefix("S", axis=0)
    paths, out = [write("a.tsv", values[:6]), write("odd.tsv", change(values[6:]))], tmp_path / "out.h5"
    with pytest.raises(UserError, match=f"odd.*{cause}.*--mix-scales"):
        prepare_compendium(paths, out)
    prepare_compendium(paths[:1], out)
    with pytest.raises(UserError, match=cause):
        prepare_compendium(paths[1:], out, append=True)
    prepare_compendium(paths[1:], out, overwrite=True)
    prepare_compendium(paths, out, overwrite=True, mix_scales=True)
    if stated:
        prepare_compendium(
            [write("inputs.csv", f"path,scale\na.tsv,\nodd.tsv,{stated}\n")], out, overwrite=True
        )
        np.testing.assert_allclose(read_expression(out)[values.columns], values, rtol=1e-5)
