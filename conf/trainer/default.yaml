# Lightning's Trainer arguments. Add others with a plus: +trainer.gradient_clip_val=1
max_epochs: 200
max_steps: -1
accelerator: auto     # a CUDA GPU if there is one, else cpu
devices: 1
num_nodes: 1
precision: auto       # bf16-mixed on GPUs that have it, else 32-true
strategy: auto        # ddp when there are several devices
enable_progress_bar: true
