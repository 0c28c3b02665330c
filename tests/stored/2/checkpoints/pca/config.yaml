model:
  name: pca
  n_latent: 3
data:
  path: compendium.h5
  split: auto
  validation: 0.15
  test: 0.15
  seed: 0
  exclude_studies: []
  quantiles: false
  stream: auto
  cache: .dr_models_cache
trainer:
  max_epochs: 200
  max_steps: -1
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: auto
  strategy: auto
  enable_progress_bar: true
name: pca
seed: 0
resume: false
init_from: null
rank_by: null
logger:
  tensorboard:
    _target_: dr_models.training.curves.CurvesFirst
    name: logs
    version: ''
    default_hp_metric: false
callbacks: {}
overrides:
- model=pca
- model.n_latent=3
- name=pca
- data.path=compendium.h5
- trainer.accelerator=cpu
