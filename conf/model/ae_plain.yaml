name: ae_plain
n_latent: 1024
hidden: null          # layer sizes such as [2048,512]; one of 512, or of n_latent if that is more
activation: gelu      # or relu, leaky_relu, silu, tanh
lr: 1e-3
weight_decay: 0.0
batch_size: null      # over all devices; 128 to 1,024, by the number of samples
patience: 20          # epochs without a better validation score before it stops
