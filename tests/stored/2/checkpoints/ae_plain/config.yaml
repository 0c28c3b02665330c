model:
  name: ae_plain
  n_latent: 3
  hidden:
  - 4
  activation: gelu
  lr: 0.001
  weight_decay: 0.0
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
name: ae_plain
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
- model=ae_plain
- model.n_latent=3
- model.batch_size=8
- trainer.max_epochs=2
- model.hidden=[4]
- name=ae_plain
- data.path=compendium.h5
- trainer.accelerator=cpu
