name: avae
n_latent: 128
n_axes: null          # principal axes that it works on; twice n_latent, at least 512
hidden: [1024]        # the trunk's layers; the decoder mirrors them
kl_weight: 0.01       # the MSE has weight 1
adversarial_weight: 0.0003
discriminator_weight: 0.02
lr: 2e-3
weight_decay: 0.1
batch_size: null      # over all devices; 128 to 1,024, by the number of samples
patience: 30          # epochs without a better validation score before it stops
