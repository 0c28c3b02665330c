defaults:
  - default

devices: auto         # every GPU, or two CPU processes
strategy: ddp
