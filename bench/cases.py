"""What the op benchmarks share."""

import torch

from tests.support import randn

N_PAIRWISE = 9_280  # about the nodes of usps
ASSIGNMENTS = [(9_298, 10), (100_000, 40)]  # N, K
D = 64


def forward_and_backward(op, *inputs):
    """Return a function that runs `op` and takes its gradient by every input."""
    inputs = [x.requires_grad_() for x in inputs]
    incoming = randn(*op(*inputs).shape)
    return lambda: torch.autograd.grad(op(*inputs), inputs, incoming)
