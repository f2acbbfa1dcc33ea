"""What the benchmarks share."""

import torch

from dcpfast import SparseMatrix, _native
from tests.support import randn

N_PAIRWISE = 9_280  # about the nodes of usps
ASSIGNMENTS = [(9_298, 10), (100_000, 40)]  # N, K
D = 64


def forward_and_backward(device, op, *arguments):
    """Return a function that runs `op` on a device, and takes its gradient by every tensor."""
    arguments = [x.to(device) for x in arguments]
    inputs = [x.requires_grad_() for x in arguments if not isinstance(x, SparseMatrix)]
    incoming = randn(*op(*arguments).shape).to(device)
    return lambda: torch.autograd.grad(op(*arguments), inputs, incoming)


def hardware(device):
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{_native.instruction_set}, {torch.get_num_threads()} threads"
