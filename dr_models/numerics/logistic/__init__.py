"""Penalised logistic regression with glmnet's conventions; all folds of a cross-validation advance together.

`design` holds the data and each fold's scaling, `newton` (or `dual`) solves one fold on its working set,
`screening` proves that no other feature belongs there, `sparse` and `ridge` step through lambda as `paths`
lays down, and `tuning` picks one.

numba does not notice when a kernel that another file calls has changed: delete __pycache__ after an edit.
"""
