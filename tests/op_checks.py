"""The checks that every op must pass.

`call(lib, *inputs)` runs an op of `lib`, which is `dcpfast.reference` or `kernels`, the fixture.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dcpfast import reference
from tests.support import golden, randn


def results(call, lib, inputs):
    """Return the outputs, then the gradients of a fixed random mix of them."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    outputs = call(lib, *inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    live = [y for y in outputs if y.requires_grad]
    mix = [randn(*y.shape, seed=7).to(y) for y in live]
    grads = torch.autograd.grad(live, inputs, mix) if live else ()
    return [y.detach() for y in (*outputs, *grads)]


def check_accuracy(kernels, call, *inputs):
    """Match the reference in float64. In float32, err at most twice as much, plus a floor."""
    doubles = [x.double() for x in inputs]
    exact = results(call, reference, doubles)
    torch.testing.assert_close(results(call, kernels, doubles), exact, rtol=1e-9, atol=1e-12)

    plain, fused = results(call, reference, inputs), results(call, kernels, inputs)
    for at, (want, base, got) in enumerate(zip(exact, plain, fused, strict=True)):
        error, torch_error = (got - want).abs().max(), (base - want).abs().max()
        floor = 4 * torch.finfo(torch.float32).eps * want.abs().max() + 1e-12
        assert got.dtype == torch.float32
        assert error <= 2 * torch_error + floor, f"{at}: {error:.2e}, torch {torch_error:.2e}"


def check_tolerance(kernels, call, z):
    """The bounds of the contrast by moments."""
    exact = results(call, reference, [z.double()])
    for dtype, tolerance in [(torch.float32, 2e-5), (torch.float64, 1e-9)]:
        for got, want in zip(results(call, kernels, [z.to(dtype)]), exact, strict=True):
            assert (got - want).norm() <= tolerance * want.norm()


def check_gradient(kernels, call, *inputs):
    inputs = [x.double().requires_grad_() for x in inputs]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        assert torch.autograd.gradcheck(
            lambda *xs: call(kernels, *xs),
            inputs,
            atol=1e-8,
            rtol=1e-4,
            fast_mode=sum(x.numel() for x in inputs) > 500,
        )


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "dcpfast":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


def check_registration(kernels, call, *inputs):
    """Run opcheck on each registered op that the forward and backward passes reach."""
    with _Recorder() as recorder:
        results(call, kernels, inputs)
    assert recorder.calls
    for op, args in recorder.calls:
        if op.name().endswith("_backward"):  # these run with gradients off
            args = [a.detach() if torch.is_tensor(a) else a for a in args]
        torch.library.opcheck(op, tuple(args))


def check_golden(case, call, inputs, dtype):
    """`call` returns a dict of results by their names in the file, and the loss among them."""
    values = {key: torch.from_numpy(array) for key, array in golden("ops").items()}
    leaves = {name: values[name].to(dtype).requires_grad_() for name in inputs}
    got = call(*leaves.values())
    got["loss"].backward()
    got |= {f"grad_{name}": leaf.grad for name, leaf in leaves.items()}
    prefix = f"{case}."
    wanted = {key.removeprefix(prefix): v for key, v in values.items() if key.startswith(prefix)}
    assert got.keys() == wanted.keys()
    for name, want in wanted.items():
        assert_golden(got[name], want, name)


def assert_golden(got, want, name):
    want = torch.as_tensor(want)
    tolerance = 1e-9 if got.dtype == torch.float64 else 1e-5
    assert got.shape == want.shape, name
    assert (got.detach().cpu() - want).abs().max() <= tolerance * want.abs().max(), name
