model:
  name: ae
  n_latent: 3
  n_axes: 6
  n_hidden: null
  input_noise: 0.25
  lr: 0.006
  weight_decay: 1.0
  study_shift: 0.4
  optimizer: ranger
  batch_size: 8
  patience: 20
  compile: false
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
  max_epochs: 2
  max_steps: -1
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: auto
  strategy: auto
  enable_progress_bar: true
name: ae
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
- model=ae
- model.n_latent=3
- model.batch_size=8
- trainer.max_epochs=2
- model.n_axes=6
- name=ae
- data.path=compendium.h5
- trainer.accelerator=cpu
