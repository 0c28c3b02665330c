defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: ???              # a run's folder
data:
  path: null          # where the run's compendium is now, if it has moved
  cache: .dr_models_cache
trainer:
  accelerator: auto
onnx: false           # also write encoder/model.onnx; needs the onnx extra

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${data.cache}/evaluations
    subdir: ${hydra.job.num}
