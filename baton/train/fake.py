"""Run the real code on fake tensors, which have shapes and no memory, and measure what it holds.

torch has no public names for fake tensors, fake process groups or dispatch modes.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor, UntypedStorage
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

READS = {Tensor.numpy, Tensor.tolist, Tensor.item, Tensor.__float__, Tensor.__int__}


class Zeros(TorchFunctionMode):
    """Gives the host zeros whenever it reads a fake tensor, and counts those reads."""

    reads = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in READS and isinstance(plain := next(_plain(args[0])), FakeTensor):
            self.reads += 1
            with torch._subclasses.fake_tensor.unset_fake_temporarily():
                return func(torch.zeros(plain.shape, dtype=plain.dtype))
        return func(*args, **kwargs or {})


@contextmanager
def fake_tensors() -> Iterator[Zeros]:
    # A module of fake tensors cannot be moved, so make them on the device that they stay on.
    staying = mock.patch.object(torch.nn.Module, "to", lambda module, *_, **__: module)
    listing = mock.patch.object(FakeTensor, "tolist", Tensor.tolist)  # its own goes past `Zeros`
    with staying, listing, FakeTensorMode(allow_non_fake_inputs=True), Zeros() as zeros:
        yield zeros


@contextmanager
def fake_ranks(world_size: int) -> Iterator[None]:
    """This process is the first rank of a process group whose collectives do nothing."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=world_size)
    try:
        mesh = dist.init_device_mesh("cpu", (world_size,))  # which needs real tensors
        with mock.patch.object(dist, "init_device_mesh", return_value=mesh):
            yield
    finally:
        dist.destroy_process_group()


class Meter(TorchDispatchMode):
    """Counts the bytes of the tensors, real or fake, that are made while it is entered."""

    def __init__(self) -> None:
        super().__init__()
        self.held = 0
        self.peaks = [0]  # of each phase
        self.sizes: dict[int, int] = {}  # of each storage

    def next_phase(self) -> None:
        self.peaks.append(self.held)

    def __enter__(self) -> Self:
        resize = UntypedStorage.resize_

        def resized(storage: UntypedStorage, size: int) -> Any:  # as FSDP frees a layer
            if id(storage) in self.sizes:
                self._count(id(storage), size)
            return resize(storage, size)

        self.patch = mock.patch.object(UntypedStorage, "resize_", resized)
        self.patch.start()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self.patch.stop()
        super().__exit__(*error)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not (func.is_view or isinstance(result, torch.device)):
            for tensor in _plain(result):
                if id(storage := tensor.untyped_storage()) not in self.sizes:
                    self._count(id(storage), storage.nbytes())
                    weakref.finalize(storage, self._forget, id(storage))
        return result

    def _count(self, storage: int, size: int) -> None:
        self.held += size - self.sizes.get(storage, 0)
        self.sizes[storage] = size
        self.peaks[-1] = max(self.peaks[-1], self.held)

    def _forget(self, storage: int) -> None:
        self.held -= self.sizes.pop(storage)


def _plain(values: Any) -> Iterator[Tensor]:
    """The tensors among `values`. Of a sharded one, this rank's part."""
    for value in tree_leaves(values):
        if hasattr(value, "__tensor_flatten__"):
            yield from _plain([getattr(value, name) for name in value.__tensor_flatten__()[0]])
        elif isinstance(value, Tensor):
            yield value
