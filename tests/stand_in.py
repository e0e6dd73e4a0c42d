"""A device that stands in for a GPU. Its tensors hold real values, and keep a GPU's rules: they do not mix with the
host's, take no generator of the host, and reach NumPy only through a copy."""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
MIXING = (aten.copy_, aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(False):  # a view of a tensor from outside that mode must be one like it
            wrapper = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        wrapper.held = held
        return wrapper

    def __repr__(self):
        return f"OnDevice({self.held})"

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        raise AssertionError(f"{function} was called after the stand-in had ended")


class Kernels(TorchDispatchMode):
    transfers = 0  # copies between the host and the device, and waits for it

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [leaf for leaf in tree_leaves([arguments, options]) if isinstance(leaf, torch.Tensor)]
        reads_device, target = any(isinstance(each, OnDevice) for each in tensors), options.get("device")
        if not reads_device and not any(
            each == DEVICE for each in (target, *arguments) if isinstance(each, torch.device)
        ):
            return function(*arguments, **options)
        if function.overloadpacket is aten.to:  # inference mode leaves it to the kernel to say what is copied
            with self:
                return function.decompose(*arguments, **options)
        reads_host = any(each.dim() and not isinstance(each, OnDevice) for each in tensors)
        assert not (reads_device and reads_host) or function.overloadpacket in MIXING, f"{function} mixes devices"
        assert options.get("generator") is None, f"{function} has a generator of the host"
        stays = target in (None, DEVICE)
        self.transfers += reads_host or not stays or function.overloadpacket in (aten._local_scalar_dense, aten.nonzero)
        plain, plain_options = tree_map_only(OnDevice, lambda each: each.held, (arguments, options))
        result = function(*plain, **plain_options | ({"device": "cpu"} if target else {}))
        if function._schema.is_mutable:
            return options.get("out", arguments[0]) if function._schema.returns else None
        return tree_map_only(torch.Tensor, OnDevice, result) if stays else result


class Constructors(TorchFunctionMode):
    """These would make a meta tensor without values, before any kernel is called."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function in (torch.tensor, torch.as_tensor) and options.get("device") == DEVICE:
            return function(*arguments, **options | {"device": "cpu"}).to(DEVICE)
        if arguments and isinstance(arguments[0], OnDevice):
            if function is torch.Tensor.new_tensor:
                return torch.tensor(arguments[1], dtype=arguments[0].dtype).to(DEVICE)
            if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
                index = tuple(torch.tensor(each) if isinstance(each, list | np.ndarray) else each for each in index)
                return function(arguments[0], index, *arguments[2:])
            if function is torch.Tensor.tolist:
                return arguments[0].cpu().tolist()
        return function(*arguments, **options)


@contextmanager
def stand_in():
    with Constructors(), Kernels() as kernels:
        yield kernels
