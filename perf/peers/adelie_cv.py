"""Print adelie's seconds for a cross-validated lasso on the problem that perf/logistic.py wrote to a folder.

It is spared the scaling of each fold and the held-out deviances, which its own cv_grpnet makes slower.
"""

import sys
import time
from pathlib import Path

import adelie
import numpy as np

folder = Path(sys.argv[1])
y, folds = np.loadtxt(folder / "rows.csv", delimiter=",", skiprows=1).T.copy()
x = np.fromfile(folder / "x.bin").reshape(len(y), -1)
x = x[:, x.std(0) > 0]
x = np.asfortranarray((x - x.mean(0)) / x.std(0))
options = {"progress_bar": False, "adev_tol": 0.999}

start = time.process_time()
path = adelie.grpnet(x, adelie.glm.binomial(y), min_ratio=0.01 if len(x) < x.shape[1] else 1e-4, **options)
for fold in np.unique(folds):
    weights = (folds != fold) / np.sum(folds != fold)
    adelie.grpnet(x, adelie.glm.binomial(y, weights=weights), lmda_path=path.lmdas, **options)
print(time.process_time() - start)
