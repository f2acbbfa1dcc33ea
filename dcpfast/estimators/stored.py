"""Fitted estimators as model files."""


class Stored:
    """Gives an estimator its model file."""
