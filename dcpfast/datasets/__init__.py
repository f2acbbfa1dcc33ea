"""Benchmark graphs by name, and a generator of synthetic ones."""

from dcpfast.datasets.lfr import make_lfr
from dcpfast.datasets.named import load
from dcpfast.datasets.named import read_named as read_named

__all__ = ["load", "make_lfr"]
