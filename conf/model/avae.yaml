# An adversarial variational autoencoder, which can also generate profiles.
# Its settings and their defaults are the arguments of dr_models.AdversarialVAE.
defaults:
  - /python/avae@_here_
