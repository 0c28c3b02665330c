"""Finding the sources on which runs agree.

All runs share one whitening, so two sources correlate as the dot product of their rows in the
runs' rotations: neither the sources nor a matrix of all their correlations is ever formed.
"""

from collections.abc import Sequence

import numpy as np
import torch

LINK = 0.9  # sources that correlate more strongly than this are the same component
_BLOCK_VALUES = 2**24


def credible_directions(rotations: Sequence[torch.Tensor], n_runs: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The unit mean of each cluster that most runs found, and the share of runs that found it."""
    sources = torch.cat(list(rotations))
    partners = _partners(sources, len(rotations))
    clusters = _clusters(partners, n_runs)
    # Short clusters are padded with their centre, at no weight.
    padded = [members + members[:1] * (len(rotations) - len(members)) for members in clusters]
    places = torch.tensor(padded, dtype=torch.int64, device=sources.device).view(-1, len(rotations))
    sizes = sources.new_tensor([len(members) for members in clusters])
    centres = sources[places[:, 0]]
    directions = centres.clone()
    for column in range(1, len(rotations)):
        rows = sources[places[:, column]]
        signs = torch.linalg.vecdot(rows, centres).sign_().mul_(sizes > column)
        directions.addcmul_(rows, signs[:, None])
    return torch.nn.functional.normalize(directions, dim=1), sizes / n_runs


def _partners(sources: torch.Tensor, n_runs: int) -> np.ndarray:
    """Sources x runs: the source of that run which is linked to this one, or -1.

    A run's sources are orthogonal, so at most one of them can be linked to any other source.
    """
    size = len(sources) // n_runs
    partners = np.full((len(sources), n_runs), -1)
    step = max(_BLOCK_VALUES // size, 1)
    for run in range(n_runs - 1):
        first, later = run * size, (run + 1) * size
        for start in range(later, len(sources), step):
            strength, nearest = (sources[start : start + step] @ sources[first:later].T).abs_().max(1)
            found = nearest.masked_fill_(strength <= LINK, -1).cpu().numpy()
            linked = np.flatnonzero(found >= 0)
            ours, theirs = first + found[linked], start + linked
            partners[theirs, run] = ours
            partners[ours, theirs // size] = theirs
    return partners


def _clusters(neighbours: np.ndarray, n_runs: int) -> list[list[int]]:
    """Remove the source with most links and its neighbours, again and again while they are a majority."""
    links = (neighbours >= 0).sum(1)  # negative once a source is taken
    clusters = []
    while 2 * (links[centre := int(links.argmax())] + 1) > n_runs:
        others = neighbours[centre]
        members = [centre, *others[(others >= 0) & (links[others] >= 0)].tolist()]
        links[members] = -1
        affected = neighbours[members]
        np.subtract.at(links, affected[affected >= 0], 1)
        clusters.append(members)
    return clusters
