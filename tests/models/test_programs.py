import numpy as np
import pandas as pd
import pytest
import torch

from dr_models import load_encoder, read_expression
from dr_models.data.simulate import Simulation


def programs_in_log2(run):
    best = run.load("best")
    return torch.nn.functional.normalize(best.network().inverse * best.scaling().scaler.scale)


def test_programs_are_the_planted_ones_whatever_the_studies_and_held_out_rows_add(fit, altered):
    clean = fit("programs", "model.n_latent=12")
    planted = torch.nn.functional.normalize(torch.tensor(Simulation(400, 6).programs.toarray()))
    assert (programs_in_log2(clean) @ planted.T).abs().amax(0).min() > 0.85
    held_out = (pd.read_csv(clean.path / "split.tsv", sep="\t")["part"] != "training").to_numpy()

    def shift(values, samples):
        rng = np.random.default_rng(0)
        for rows in samples.groupby("study").indices.values():
            values[rows] += rng.normal(0, 1, values.shape[1])
        values[held_out] += rng.normal(0, 1, values[held_out].shape)

    shifted = fit("programs", "model.n_latent=12", f"data.path={altered(shift)}", name="shifted")
    assert (programs_in_log2(shifted) @ programs_in_log2(clean).T).amax(0).min() > 0.999


@pytest.mark.parametrize("studies", ["as they are", "one", "one for each sample"])
def test_decoding_is_the_projection_on_the_latents(studies, fit, evaluate, altered):
    def regroup(_, samples):
        samples["study"] = {"one": "all", "one for each sample": samples["sample"]}.get(
            studies, samples["study"]
        )

    path = altered(regroup)
    run = fit("programs", f"data.path={path}")
    evaluate(run)
    encoder = load_encoder(run.path / "encoder")
    assert encoder.get_feature_names_out()[:2].tolist() == ["program1", "program2"]
    latents = encoder.transform(read_expression(path))
    again = encoder.transform(encoder.inverse_transform(latents))
    np.testing.assert_allclose(again, latents, atol=1e-3)
