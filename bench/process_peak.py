"""`python -m bench.process_peak LOSS N DEVICE` prints the peak MB of a process that takes a loss.

That includes Python, torch, making the graph, and the gradient.
"""

import sys

import torch

from bench.cases import GROWING
from bench.measure import peak_megabytes

if __name__ == "__main__":
    loss, n, device = sys.argv[1], int(sys.argv[2]), torch.device(sys.argv[3])
    results = GROWING[loss](n).prepare("dcpfast", device)()
    assert all(result.isfinite().all() for result in results)
    print(peak_megabytes(device))
