"""Getting a series from GEO by its accession."""
