"""Does a representation help to predict a phenotype in a small study?"""
