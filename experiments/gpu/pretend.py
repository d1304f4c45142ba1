"""A second device that is really the CPU, for finding device mistakes on a machine with no GPU.

It refuses what a GPU refuses: tensors of two devices in one operation, `.numpy()`, a CPU generator,
and, as Apple's does, float64 and `multi_margin_loss`. It counts the times that the program would
wait for a GPU. torch's registration is experimental and lasts for the process, so use a subprocess.
"""

import os
import weakref

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves

NAME = "pretend"
MEMORY = 16 * 10**9

_WAITS = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward"}
_REFUSED = {"numpy", "__array__", "multi_margin_loss"}


class _Backend(backend_registration._DummyBackendModule):
    def mem_get_info(self, device=None):
        return MEMORY, MEMORY

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


class PretendDevice(TorchFunctionMode):
    """A tensor is on the device if its storage is marked, so its views and its ties are too."""

    def __init__(self):
        super().__init__()
        self.device, self.waits = torch.device(NAME, 0), 0
        self.largest_tensor = float("inf")
        """In bytes. Making a larger one fails as an allocation does."""
        self._marked = weakref.WeakSet()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "as_tensor", "type_as") and torch.is_tensor(args[0]):
            return self._moved(name, *args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        here = any(map(self._holds, tensors))
        if here:
            self._check(name, tensors, kwargs)
        if kwargs.get("device") is not None:
            here = torch.device(kwargs["device"]).type == NAME
            kwargs["device"] = "cpu" if here else kwargs["device"]
        result = function(*args, **kwargs)
        if here and name not in _MAY_MIX:
            for leaf in filter(torch.is_tensor, tree_leaves(result)):
                self._mark(leaf)
        return result

    def _holds(self, tensor):
        return tensor.untyped_storage() in self._marked

    def _mark(self, tensor):
        if tensor.dtype == torch.float64:
            raise TypeError("The pretend device has no float64.")
        if tensor.nbytes > self.largest_tensor and not self._holds(tensor):
            raise torch.OutOfMemoryError("The pretend device is out of memory.")
        self._marked.add(tensor.untyped_storage())
        return tensor

    def _check(self, name, tensors, kwargs):
        if name in _REFUSED or kwargs.get("generator") is not None:
            raise TypeError(f"{name} cannot be called so on the pretend device.")
        indexes = name in ("__getitem__", "__setitem__")
        self.waits += name in _WAITS or (
            indexes and any(t.dtype == torch.bool for t in tensors[1:])
        )
        strangers = [tensor for tensor in tensors if tensor.ndim and not self._holds(tensor)]
        if strangers and name not in _MAY_MIX and not (indexes and self._holds(tensors[0])):
            raise RuntimeError(f"{name} was given tensors on the CPU and on the pretend device.")

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not self._holds(tensor):
            return value
        if name == "grad" and value is not None:  # Autograd made it, out of this mode's sight.
            self._marked.add(value.untyped_storage())
        return {"device": self.device, "is_cpu": False}.get(name, value)

    def _moved(self, name, tensor, *args, **kwargs):
        here, dtype = self._holds(tensor) and name != "cpu", tensor.dtype
        for given in (*args, *kwargs.values()):
            if torch.is_tensor(given):
                here, dtype = self._holds(given), given.dtype
            elif isinstance(given, torch.dtype):
                dtype = given
            elif isinstance(given, str | torch.device):
                here = torch.device(given).type == NAME
        self.waits += self._holds(tensor) and not here
        result = tensor.to(dtype, copy=here != self._holds(tensor))
        return self._mark(result) if here else result


def install():
    """Make the pretend device the one that accelerate chooses, in this thread."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    os.environ["ACCELERATE_TORCH_DEVICE"] = f"{NAME}:0"
    return PretendDevice().__enter__()
