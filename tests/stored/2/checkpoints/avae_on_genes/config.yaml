model:
  name: avae
  n_latent: 3
  n_axes: null
  hidden:
  - 4
  on_genes: true
  kl_weight: 0.01
  adversarial_weight: 0.0003
  discriminator_weight: 0.02
  lr: 0.002
  weight_decay: 0.1
  patience: 30
  optimizer: ranger
  batch_size: 8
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
name: avae_on_genes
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
- model=avae
- model.n_latent=3
- model.batch_size=8
- trainer.max_epochs=2
- model.on_genes=true
- model.hidden=[4]
- name=avae_on_genes
- data.path=compendium.h5
- trainer.accelerator=cpu
