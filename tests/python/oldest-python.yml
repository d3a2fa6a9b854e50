# The oldest Python and numpy that a model may run in.
channels: [conda-forge]
dependencies: [python=3.9, numpy=1.23, pip]
