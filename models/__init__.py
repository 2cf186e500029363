"""Recommendation models, with their training, evaluation and serving."""

import os

# By default an OpenMP thread spins 300,000 times before it sleeps, which makes training several times slower when
# another process occupies a core. OpenMP reads GOMP_SPINCOUNT when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
