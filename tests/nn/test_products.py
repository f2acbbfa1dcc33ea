"""The dense products, by the kernel and by torch. Whole numbers make every order of sums exact."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.nn import products
from dcpfast.nn.products import pass_back_into, product
from dcpfast.ops import _native
from tests.support import randn

# m, k, n: several blocks of rows and of columns, several slabs, and a depth that threads share.
SIZES = [(1, 1, 1), (7, 5, 3), (1100, 9, 33), (530, 515, 270), (35, 2100, 10), (3, 700, 300)]


@pytest.fixture(params=[*_native.instruction_sets, "torch"])
def route(request, use, monkeypatch):
    use(request.param)
    monkeypatch.setattr(_native, "beats_blas", lambda *_: request.param != "torch")
    monkeypatch.setattr(products, "_CPU_BLOCK", 1)  # so that 1,100 rows make three blocks


def whole(rows, columns, seed, transposed=False, dtype=torch.float32):
    x = (3 * randn(rows, columns, seed=seed)).round().to(dtype)
    return x.T.contiguous().T if transposed else x


def check(m, k, n, dtype, a_t, b_t, out_t):
    a, b = whole(m, k, 0, a_t, dtype), whole(k, n, 1, b_t, dtype)
    bias, out, h = whole(1, n, 2, dtype=dtype)[0], whole(m, n, 3, out_t, dtype), whole(m, n, 4)
    assert product(a, b, out.fill_(torch.nan)).equal(a @ b)
    assert product(a, b, out, bias).equal(a @ b + bias)
    assert product(a, b, out, bias, rectified=True).equal((a @ b + bias).relu())
    assert pass_back_into(h.relu().to(dtype), a, b.T).equal(a @ b * (h > 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_layout(route, size, dtype):
    for layouts in itertools.product([False, True], repeat=3):
        check(*size, dtype, *layouts)


@given(st.tuples(*[st.integers(1, 600)] * 3), st.tuples(*[st.booleans()] * 3), st.integers(1, 7))
def test_any_size_on_any_number_of_threads(size, layouts, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: threads)
        patch.setattr(_native, "beats_blas", lambda *_: True)
        check(*size, torch.float32, *layouts)


def test_a_factor_may_have_any_strides(route):
    a, b = whole(1, 1, 0).expand(20, 9), whole(18, 30, 1)[::2, 3:]
    assert product(a, b, torch.empty(20, 27)).equal(a @ b)


def test_a_relu_does_not_hide_a_nan(route):
    a = torch.tensor([[torch.nan], [-1]])
    out = product(a, torch.ones(1, 19), torch.empty(2, 19), rectified=True)
    assert out[0].isnan().all()
    assert out[1].eq(0).all()


def test_the_kernel_refuses_what_it_cannot_read():
    a, b, out = torch.ones(4, 6), torch.ones(3, 5), torch.empty(4, 5)
    with pytest.raises(ValueError, match="needs shape"):
        _native.launch("matmul", a, b, None, False, False, out)
    with pytest.raises(ValueError, match="needs contiguous"):
        _native.launch("matmul", a[:, :3], b, None, False, False, out)
