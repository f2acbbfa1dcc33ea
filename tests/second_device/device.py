"""A device that computes on the CPU, and refuses what CUDA refuses.

Importing this registers it with torch for good, so it belongs in a process of its own.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dcpfast.core import devices, memory
from dcpfast.estimators import base, loading, resources
from dcpfast.estimators.baselines import gae


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("second", _Backend())
SECOND, HOST, aten = torch.device("second", 0), torch.device("cpu"), torch.ops.aten
# A tensor on a GPU may be indexed by one on the host, but not the other way round.
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_own_generators = {}


class Remote(torch.Tensor):
    """A tensor on that device. `values` holds its numbers."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=SECOND, **layout
        )
        tensor.values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})

    def __repr__(self):
        return f"Remote({self.values})"

    def __deepcopy__(self, memo):
        return Remote(self.values.clone())

    # torch makes the tensors for these arguments out of the dispatcher's sight.
    def __getitem__(self, index):
        return super().__getitem__(_as_tensors(index))

    def __setitem__(self, index, value):
        value = value if torch.is_tensor(value) else self.new_full((), value)
        super().__setitem__(_as_tensors(index), value)

    def new_tensor(self, data):
        return torch.tensor(data, dtype=self.dtype).to(SECOND)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("numpy cannot take a tensor on the second device")
        return self.detach().cpu().numpy()


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list | np.ndarray) else index


def _refuse_mixing(op, args, tensors):
    if op.overloadpacket is aten.copy_:
        return
    is_indexed = op.overloadpacket in _INDEXING and isinstance(args[0], Remote)
    allowed = {id(index) for index in args[1]} if is_indexed else set()
    for tensor in tensors:
        is_number = tensor.ndim == 0 and not (op._schema.is_mutable and tensor is args[0])
        if not (isinstance(tensor, Remote) or is_number or id(tensor) in allowed):
            raise RuntimeError(f"{op} mixes devices: {tuple(tensor.shape)} is on the host")


def _run(op, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
    is_remote, target = any(isinstance(x, Remote) for x in tensors), kwargs.get("device")
    ends_remote = is_remote if target is None else target.type == SECOND.type
    if not (is_remote or ends_remote):
        return op(*args, **kwargs)
    if is_remote:
        _refuse_mixing(op, args, tensors)
    if (generator := kwargs.get("generator")) and generator._cdata not in _own_generators:
        raise RuntimeError(f"{op} mixes devices: its generator is on the host")
    args, kwargs = tree_map_only(Remote, lambda x: x.values, (args, kwargs))
    result = op(*args, **kwargs | ({} if target is None else {"device": HOST}))
    given = {id(x.values if isinstance(x, Remote) else x): x for x in tensors}

    def placed(x):
        if op._schema.is_mutable and id(x) in given:
            return given[id(x)]
        return Remote(x) if ends_remote else x

    return tree_map_only(torch.Tensor, placed, result)


class _Dispatcher(TorchDispatchMode):
    """It also sees the calls that make a tensor from none."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _generator(device):
    generator = torch.Generator()
    if device.type == SECOND.type:
        _own_generators[generator._cdata] = generator
    return generator


def _tensor(data, device=None, make=torch.tensor, **options):
    return make(data, **options).to(device)


@contextmanager
def as_the_gpu():
    """In this block, every fit and every loaded model is on the second device."""

    def choose_device(*_, **__):
        return torch.device(SECOND.type)  # as "cuda" has no index

    with (
        patch.object(base, "choose_device", choose_device),
        patch.object(resources, "choose_device", choose_device),
        patch.object(loading, "choose_device", choose_device),
        patch.object(memory, "free_on", lambda _: 10**11),
        patch.object(devices, "is_gpu", lambda device: device.type == SECOND.type),
        patch.object(gae, "Generator", _generator),
        patch.object(torch, "tensor", _tensor),
        torch.autograd.set_multithreading_enabled(False),
        _Dispatcher(),
    ):
        yield
