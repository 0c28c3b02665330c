import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, read_expression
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
