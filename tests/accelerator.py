"""A simulated GPU. Its tensors lie in the CPU's memory, and it refuses what CUDA refuses:
operations that mix devices, a CPU generator, and NumPy's view of its tensors.
"""

from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__"}
CROSSING = {
    "copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "_parse_to",
    "view_as",
    "expand_as",
}


def is_on_gpu(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return getattr(tensor.untyped_storage(), "is_simulated", False)


def placed(tensor):
    with suppress(NotImplementedError):
        tensor.untyped_storage().is_simulated = True
    return tensor


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


class SimulatedGpu(TorchFunctionMode):
    operations = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self.attribute(function, *args)
        if name in ("to", "cpu", "cuda"):
            return self.moved(name, *args, **kwargs)
        tensors = tensors_in((args, kwargs))
        on_gpu = any(map(is_on_gpu, tensors))
        if name in ("numpy", "__array__") and on_gpu and not kwargs.get("force"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in CROSSING:
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
            if name in ("as_tensor", "asarray") and not (
                tensors and is_on_gpu(tensors[0]) == on_gpu
            ):
                made = function(*args, **kwargs).clone()
                return placed(made) if on_gpu else made
        elif on_gpu:
            # A tensor on the GPU may be indexed from the CPU, and combined with a CPU scalar.
            tensors = tensors_in((args[0], args[2:])) if name in INDEXING else tensors
            is_copy = name == "__setitem__" and not tensors_in(args[1])
            strays = [each for each in tensors if each.ndim and not is_on_gpu(each)]
            if is_copy:
                return function(*args)
            if strays and not name.startswith("new_"):
                raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        if on_gpu and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name}: expected a 'cuda' generator")
        result = function(*args, **kwargs)
        if on_gpu:
            self.operations += 1
            for each in tensors_in(result):
                if each.ndim or not any(each is given for given in tensors):
                    placed(each)
        return result

    def attribute(self, getter, tensor):
        own = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        if name in own and is_on_gpu(tensor):
            return own[name]
        value = getter(tensor)
        return tree_map_only(Tensor, placed, value) if is_on_gpu(tensor) else value

    def moved(self, name, tensor, *args, **kwargs):
        device, dtype = torch.device(name if name != "to" else "cpu"), None
        if name == "to" and args and isinstance(args[0], Tensor):
            device, dtype = GPU if is_on_gpu(args[0]) else CPU, args[0].dtype
        elif name == "to":
            kwargs.pop("copy", None)
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        on_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        result = tensor.to(dtype or tensor.dtype, copy=on_gpu != is_on_gpu(tensor))
        return placed(result) if on_gpu else result


@contextmanager
def simulated_gpu():
    with ExitStack() as stack:
        stack.enter_context(patch("torch.cuda.synchronize"))
        stack.enter_context(
            patch("ray.rllib.core.learner.torch.torch_learner.get_device", lambda *_: GPU)
        )
        device = stack.enter_context(SimulatedGpu())
        yield
    assert device.operations


@contextmanager
def gpu():
    """The machine's own GPU if it has one, and else the simulated one."""
    if not torch.cuda.is_available():
        with simulated_gpu():
            yield
        return
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    yield
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
