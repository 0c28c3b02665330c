name: pca
n_latent: 1024
