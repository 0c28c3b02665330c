name: programs
n_latent: 512         # half principal axes, half gene programs learned within studies
