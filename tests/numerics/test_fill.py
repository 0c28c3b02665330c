import torch

from dr_models.numerics.fill import fill_missing, fit_factors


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
