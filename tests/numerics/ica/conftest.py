import numpy as np
import pytest
import torch


@pytest.fixture(scope="session")
def planted():
    """60 centred samples of 1,500 genes, mixed from 8 sparse programs and noise; and the programs."""
    rng = np.random.default_rng(0)
    programs = rng.laplace(size=(8, 1500)) * (rng.random((8, 1500)) < 0.1)
    rows = rng.normal(size=(60, 8)) @ programs + 0.1 * rng.normal(size=(60, 1500))
    return torch.from_numpy(rows - rows.mean(0)).float(), programs


@pytest.fixture(scope="session")
def matches():
    """Each wanted row's largest |r| with a found one."""
    return lambda wanted, found: np.abs(np.corrcoef(wanted, found)[: len(wanted), len(wanted) :]).max(1)
