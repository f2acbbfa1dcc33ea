"""`python -m tests.fit_memory METHOD NODES COLUMNS DEGREE [NAME=VALUE ...]` runs a short fit.

It prints the estimate in MB, what the fit then adds to the resident memory at its peak, and that
peak of the whole process. Under torchrun, they are those of the rank that adds most. `words=N`
makes the attributes sparse, with N in each row. With `device=cuda`, all three are of torch's
memory on the GPU.
"""

import ctypes
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.core import memory
from dcpfast.core.distributed import joined_ranks
from dcpfast.estimators.catalog import METHODS
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.training.context import FitContext
from tests.peak_memory import megabytes
from tests.support import block_model


def documents(classes, n_columns, words):
    """Half of a row's words are those of its class."""
    columns = np.random.default_rng(0).integers(n_columns, size=(len(classes), words))
    columns[:, ::2] = columns[:, ::2] // 4 * 4 + classes[:, None]
    parts = np.ones(columns.size, np.float32), columns.ravel(), np.arange(len(classes) + 1) * words
    return sp.csr_array(parts, (len(classes), n_columns))


def measure(comm, method, n_nodes, n_columns, degree, settings):
    words = settings.pop("words", 0)
    x, links, classes = block_model(n_nodes, degree=degree, f=1 if words else n_columns, signal=1)
    x = documents(classes, n_columns, words) if words else x
    own = slice(n_nodes * comm.rank // comm.size, n_nodes * (comm.rank + 1) // comm.size)
    x, links = x[own].copy(), links[own]
    model = METHODS[method](4, epochs=2, n_init=1, random_state=0, device="cpu")
    model.set_params(**{"pretrain_epochs": 0} if hasattr(model, "pretrain_epochs") else {})
    model.set_params(**settings)
    marks = []

    def mark(_, n_bytes, what, remedy):
        if what.startswith("A fit") and not marks:
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            marks[:] = n_bytes / 1e6, megabytes("VmRSS")

    if model.device != "cpu":
        memory.require_of = lambda _, n_bytes, *__: marks.append(n_bytes / 1e6)  # the GPU's is last
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        model.fit_prepared(Prepared(None, x, links), FitContext(comm))
        peak = torch.cuda.max_memory_allocated()
        return np.array([marks[-1], (peak - before) / 1e6, peak / 1e6])
    memory.require_of = mark
    model.fit_prepared(Prepared(None, x, links), FitContext(comm))
    return comm.all_max(np.array([marks[0], megabytes("VmHWM") - marks[1], megabytes("VmHWM")]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pairs = (argument.split("=") for argument in sys.argv[5:])
    settings = {name: int(value) if value.isdigit() else value for name, value in pairs}
    with joined_ranks(torch.device("cpu")) as comm:
        figures = measure(comm, sys.argv[1], *map(int, sys.argv[2:5]), settings)
        if comm.rank == 0:
            print(*map(round, figures))
