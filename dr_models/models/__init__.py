"""One Lightning module for each kind of encoder."""
