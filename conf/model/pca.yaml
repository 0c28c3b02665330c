# PCA, the yardstick for the other models.
# Its settings and their defaults are the arguments of dr_models.PCAModel.
defaults:
  - /python/pca@_here_
