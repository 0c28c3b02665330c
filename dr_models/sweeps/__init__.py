"""The trials of a sweep, ranked by their validation score or by the benchmark."""
