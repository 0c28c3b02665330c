path: null            # a compendium; without it, the built-in simulated one
split: sample         # or study, to hold out whole studies
validation: 0.15
test: 0.15
seed: ${seed}         # of the split
exclude_studies: []   # kept out altogether, with their copies and patients elsewhere
stream: auto          # true: read rows from the file as needed; false: copy them to the device
cache: .dr_models_cache
