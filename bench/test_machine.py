"""The arithmetic rate and the memory bandwidth that the kernels are held against."""

import pytest
import torch

from dcpfast.nn.products import product
from tests.support import randn


@pytest.mark.quick
@pytest.mark.parametrize("case", ["operations", "bytes"])
def test_machine(timed, row, device, case):
    if case == "operations":
        n = 8192 if device.type == "cuda" else 2048
        op, a, row["amount"] = product, randn(n, n).to(device), 2 * n**3
    else:
        n = 2**26  # far more than a cache holds
        op, a, row["amount"] = torch.add, torch.ones(n, device=device), 3 * 4 * n
    # The sum is in place, since a write to a third array would first read it.
    b, out = a.clone(), a if case == "bytes" else a.clone()
    op(a, b, out=out)
    timed(lambda: op(a, b, out=out))
