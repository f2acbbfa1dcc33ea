"""`python -m tests.peak_memory LOSS` prints the MB that a loss and its gradient add to the peak."""

import re
import sys
from pathlib import Path

from dcpfast import ops
from tests.support import randn, random_adj

N, D = 50_000, 64
LOSSES = {
    "identity": lambda z, adj: ops.adjacency_mse(z, adj),
    "sigmoid": lambda z, adj: ops.adjacency_mse(z, adj, "sigmoid"),
    "bce-and-dual": lambda z, adj: (  # narrow and in one process, which keeps the test short
        ops.adjacency_bce(z[:, :4], adj, 1000) + ops.dual_adjacency_mse(z[:, :4], z[:, 4:10], adj)
    ),
    "contrast": lambda z, adj: ops.neighbor_contrast(z, adj, 0.25),
    "contrast-hops": lambda z, adj: ops.neighbor_contrast(z, adj, 0.25, 3, cumulative=True),
    "contrast-nodes": lambda z, adj: (  # narrow too
        ops.neighbor_contrast(z[:, :4], adj, z[0, 0].sigmoid(), 3, reduction="none").square().sum()
    ),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1.024e-3


if __name__ == "__main__":
    adj, z = random_adj(N), (randn(N, D) / 8).requires_grad_()
    before = megabytes("VmRSS")  # not the peak so far, which could hide some of the loss's own
    LOSSES[sys.argv[1]](z, adj).backward()
    print(megabytes("VmHWM") - before)
