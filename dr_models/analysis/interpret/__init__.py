"""What an encoder's latents stand for: their genes, gene sets, studies and samples."""
