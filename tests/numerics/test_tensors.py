import numpy as np
import pytest
import torch

import dr_models as dr

rng = np.random.default_rng(0)
LABELS, TIME = np.arange(40) % 2, rng.exponential(size=40)
X = rng.normal(size=(40, 3)) @ rng.laplace(size=(3, 60)) + rng.normal(size=(40, 60)) + LABELS[:, None]


def there_and_back(x, y, time):
    ica = dr.ConsensusICA(3, 3, random_state=0, device="cpu").fit(x)
    latent = ica.transform(x)
    return ica.inverse_transform(x.new_tensor(latent) if torch.is_tensor(x) else latent)


CALLS = {
    "r_difference_95": lambda x, y, time: dr.r_difference_95(x, reconstructed=x**3),
    "ConsensusICA": there_and_back,
    "LogisticPathCV": lambda x, y, time: dr.LogisticPathCV(cv=3).fit(x, y).predict_proba(x),
    "LOL": lambda x, y, time: dr.LOL(2).fit_transform(x, y),
    "WeightedRidgeClassifier": lambda x, y, time: dr.WeightedRidgeClassifier().fit(x, y).predict_proba(x),
    "cox_wald": lambda x, y, time: dr.cox_wald(x, time, y),
    "SupervisedPCA": lambda x, y, time: dr.SupervisedPCA().fit_transform(x, (time, y)),
    "permanova": lambda x, y, time: dr.permanova(x, y, 9).f,
}


@pytest.mark.parametrize("name", CALLS)
def test_public_functions_take_cuda_tensors(name, strict_cuda):
    expected = CALLS[name](X, LABELS, TIME)
    with strict_cuda():
        x, y, time = (torch.from_numpy(each).cuda() for each in (X, LABELS, TIME))
        np.testing.assert_allclose(CALLS[name](x.requires_grad_(), y, time), expected, atol=1e-5)


def test_an_encoder_takes_cuda_tensors_even_in_bfloat16(strict_cuda):
    encoder = dr.load_encoder("human-v1")
    latent = torch.from_numpy(rng.normal(size=(2, len(encoder.get_feature_names_out())))).bfloat16()
    profiles = encoder.inverse_transform(latent.float().numpy())
    expected = encoder.transform(profiles)
    with strict_cuda():
        np.testing.assert_allclose(encoder.inverse_transform(latent.cuda()), profiles)
        np.testing.assert_allclose(encoder.transform(torch.from_numpy(profiles).cuda()), expected)
