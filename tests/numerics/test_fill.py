import torch

from dr_models.numerics.fill import fill_missing, fit_factors, infer_factors


def test_fills_a_platforms_missing_genes_far_better_than_their_means():
    torch.manual_seed(0)
    truth = torch.randn(300, 5) @ torch.randn(5, 200) / 5**0.5 + 0.1 * torch.randn(300, 200)
    holed = truth.clone()
    holed[:60, :80] = torch.nan
    filled = fill_missing(holed, *fit_factors(holed))
    assert torch.equal(filled[~holed.isnan()], truth[~holed.isnan()])
    assert (filled - truth)[:60, :80].square().mean() < 0.05


def test_gives_the_gaussian_conditional_mean():
    torch.manual_seed(0)
    loadings, noise, row = (
        torch.randn(3, 9).double(),
        torch.rand(9).double() + 0.1,
        torch.randn(1, 9).double(),
    )
    covariance = loadings.T @ loadings + noise.diag()
    expected = covariance[:4, 4:] @ torch.linalg.solve(covariance[4:, 4:], row[0, 4:])
    row[0, :4] = torch.nan
    torch.testing.assert_close(fill_missing(row, loadings, noise)[0, :4], expected)


def holed_rows(n_rows):
    """Rows that each lack other genes, two platforms, a whole row and an empty one; and their model."""
    torch.manual_seed(0)
    loadings, noise, rows = torch.randn(6, 90), torch.rand(90) + 0.1, torch.randn(n_rows, 90)
    rows[14:].masked_fill_(torch.rand(n_rows - 14, 90) < torch.rand(n_rows - 14, 1), torch.nan)
    rows[:7, :30] = rows[7:12, 50:] = rows[13] = torch.nan
    return rows, loadings, noise


def test_each_row_of_a_batch_gets_its_own_expected_factors():
    rows, loadings, noise = holed_rows(60)
    for row, found in zip(rows.double(), infer_factors(rows, loadings, noise), strict=True):
        seen = loadings[:, known := ~row.isnan()].double()
        expected = seen @ torch.linalg.solve(seen.T @ seen + noise[known].diag(), row[known])
        torch.testing.assert_close(found, expected.float())


def test_cuda_fills_as_the_cpu_does_and_waits_once_for_hundreds_of_patterns(strict_cuda):
    rows, loadings, noise = holed_rows(500)
    expected = infer_factors(rows, loadings, noise)
    with strict_cuda() as ledger:
        on_device = [each.to("cuda", non_blocking=True) for each in (rows, loadings, noise)]
        factors = infer_factors(*on_device)
        assert ledger.counts["launches"] <= 100 and ledger.counts["syncs"] == 1
        torch.testing.assert_close(factors.cpu(), expected)
        filled = fill_missing(on_device[0], *fit_factors(on_device[0])).cpu()
    torch.testing.assert_close(filled, fill_missing(rows, *fit_factors(rows)), atol=1e-3, rtol=0)
