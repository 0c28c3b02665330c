# Lightning's Trainer arguments. Add others with a plus: +trainer.accumulate_grad_batches=4
defaults:
  - /python/trainer@_here_
