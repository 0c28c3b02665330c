import numpy as np
import pandas as pd
import pytest
import torch

from dr_models import load_encoder, read_expression
from dr_models.numerics.varimax import varimax


def programs_in_log2(run):
    best = run.load("best")
    return torch.nn.functional.normalize(best.network().filters[4:] / best.scaling().scaler.scale)


def test_varimax_recovers_disjoint_gene_sets():
    sets = torch.eye(4).repeat_interleave(25, dim=1) / 5
    mixing = torch.linalg.qr(torch.randn(4, 4, generator=torch.Generator().manual_seed(0)))[0]
    assert (varimax(mixing @ sets) @ sets.T).amax(0).min() > 0.999


def test_programs_ignore_study_effects_and_held_out_rows(fit, altered):
    clean = fit("programs")
    held_out = (pd.read_csv(clean.path / "split.tsv", sep="\t")["part"] != "training").to_numpy()

    def shift(values, samples):
        rng = np.random.default_rng(0)
        for rows in samples.groupby("study").indices.values():
            values[rows] += rng.normal(0, 1, values.shape[1])
        values[held_out] += rng.normal(0, 1, values[held_out].shape)

    shifted = fit("programs", f"data.path={altered(shift)}", name="shifted")
    torch.testing.assert_close(programs_in_log2(shifted), programs_in_log2(clean), atol=1e-3, rtol=0)


@pytest.mark.parametrize("studies", ["as they are", "one", "one for each sample"])
def test_decoding_is_the_projection_on_the_latents(studies, fit, evaluate, altered):
    def regroup(_, samples):
        samples["study"] = {"one": "all", "one for each sample": samples["sample"]}.get(
            studies, samples["study"]
        )

    path = altered(regroup)
    run = fit("programs", f"data.path={path}")
    half = evaluate(fit("pca", f"data.path={path}", "model.n_latent=4", name="half"))
    assert evaluate(run)["test"]["mse"] < half["test"]["mse"]
    encoder = load_encoder(run.path / "encoder")
    assert encoder.get_feature_names_out()[3:5].tolist() == ["PC4", "program1"]
    latents = encoder.transform(read_expression(path))
    again = encoder.transform(encoder.inverse_transform(latents))
    np.testing.assert_allclose(again, latents, atol=1e-3)
