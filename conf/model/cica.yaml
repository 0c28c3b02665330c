name: cica
n_components: 0.9     # a count, or a share of the variance (1.0 for all of it)
n_runs: 25
standardize: true     # false only centres the genes
solver: lbfgs         # or fastica, the plain fixed-point iteration
max_iter: 1000
tol: 1e-4
