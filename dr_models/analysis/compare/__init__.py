"""Which latents differ between groups of samples."""
