"""A compendium as training sees it: split, standardised, filled, and cached between runs."""
