name: ae
n_latent: 1024
n_axes: null          # principal axes that it works on; twice n_latent, at least 512
n_hidden: null        # as many as n_axes
input_noise: 0.25     # in spreads of the weakest latent
lr: 6e-3
weight_decay: 1.0
batch_size: null      # over all devices; 128 to 1,024, by the number of samples
patience: 20          # epochs without a better validation score before it stops
