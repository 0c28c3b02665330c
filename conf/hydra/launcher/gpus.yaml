# As many trials at a time as this machine's GPUs allow; without GPUs, one.
defaults:
  - joblib

n_jobs: ${parallel_trials:${trainer.accelerator},${trainer.devices}}
