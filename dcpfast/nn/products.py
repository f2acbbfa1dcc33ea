"""The dense products of a training step. They record no gradient."""

import torch
from torch import Tensor

from dcpfast.core.workspace import empty
from dcpfast.ops import _native

# The values of a gradient that pass back through a ReLU at a time: on the CPU, few enough to stay
# in the cache. On a GPU, enough to fill it.
_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26
_SHALLOW = 128  # up to this depth, fusing the bias and the ReLU gains more than MKL does


def _goes_to_kernel(out: Tensor, depth: int, is_fused: bool) -> bool:
    is_shallow = is_fused and depth <= _SHALLOW
    return out.dtype != torch.bfloat16 and _native.beats_blas(out.device, is_shallow)


def _operand(x: Tensor) -> Tensor:
    return x if x.T.is_contiguous() else x.contiguous()


def product(
    a: Tensor, b: Tensor, out: Tensor, bias: Tensor | None = None, rectified: bool = False
) -> Tensor:
    """Write a b + bias to `out`, through a ReLU if it is `rectified`."""
    by_kernel = _goes_to_kernel(out, len(b), rectified)
    if by_kernel and out.is_contiguous():
        _native.launch("matmul", _operand(a), _operand(b), bias, rectified, False, out)
    elif by_kernel and bias is None:
        product(b.T, a.T, out.T, rectified=rectified)
    else:
        torch.mm(a, b, out=out)
        if bias is not None:
            out.add_(bias.to(out.dtype))
        if rectified:
            out.relu_()
    return out


def where_positive(grad: Tensor, h: Tensor, out: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grad, h, 0, grad_input=out)


def pass_back_into(h: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    """Overwrite the output h of a ReLU with the gradient by its input."""
    if _goes_to_kernel(h, grad.shape[1], True):
        _native.launch("matmul", _operand(grad), _operand(weight.T), None, False, True, h)
        torch.autograd.graph.increment_version(h)  # so autograd refuses a second pass
        return h
    n, width = h.shape
    rows = min(n, max(512, (_CPU_BLOCK if h.is_cpu else _GPU_BLOCK) // width))
    # A power of two, since a workspace keeps every size, and live units vary from step to step.
    products = empty(h, 1 << (rows * width - 1).bit_length())[: rows * width].view(rows, width)
    for start in range(0, n, rows):
        block = h[start : start + rows]
        passed = torch.mm(grad[start : start + rows], weight.T, out=products[: len(block)])
        where_positive(passed, block, block)
    return h
