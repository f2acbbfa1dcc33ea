"""A file per baseline, with its network and its estimator. `dcpfast.baselines` exports them."""
