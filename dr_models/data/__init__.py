"""Expression files, gene ids, the compendium and its simulation."""
