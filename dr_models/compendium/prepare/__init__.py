"""Joining studies into a compendium."""
