"""Finds out where another library's array lies, and on which stream that library works."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kernelbook._errors import NotShareable
from kernelbook.backends import _dlpack_devices as places
from kernelbook.runtime._capsules import DTYPES, VERSION, Region, dtype_named, region_in
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import devices_at
from kernelbook.runtime._host_data import as_host_array
from kernelbook.runtime._resident import Resident


class Guest(NamedTuple):
    region: Region
    device: Device | None
    """None for the host's memory."""
    owner: Any
    """The memory lasts as long as this does."""
    stream: int | None = None
    """Its library's current stream, if that is known. Work on it may still be using the array."""


class _GuestTypes(dict[type, bool]):
    def __missing__(self, kind: type) -> bool:
        speaks = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
        if len(self) > 64:  # Each run of a cell may define classes, which this keeps alive.
            self.clear()
        # In newer NumPy, scalars speak DLPack too, but they are passed by value.
        is_known = issubclass(kind, np.ndarray | np.generic | Resident)
        return self.setdefault(kind, speaks and not is_known)


is_guest_type = _GuestTypes()


def guest_of(value: Any, what: str) -> Guest:
    """For one use. If it has no `stream`, this thread's work is ordered after its library's."""
    if _is_tensor(value, what) and value.is_cuda:
        return _tensor(value, what)
    if not hasattr(value, "__dlpack__"):
        return _by_cuda_interface(value, value.__cuda_array_interface__, None, what)
    if (device := _device_of(value, what)) is not None:
        with suppress(AttributeError, RuntimeError, KeyError):  # DLPack says what is wrong.
            if (interface := value.__cuda_array_interface__)["stream"] is not None:
                return _by_cuda_interface(value, interface, device, what)
    try:
        return _by_dlpack(value, device, what)
    except (NotShareable, TypeError):
        if device is not None or _is_tensor(value, what) or not hasattr(value, "__array__"):
            raise
    host = as_host_array(value, what)  # Such as an Arrow column with nulls.
    return Guest(Region.of(host)._replace(is_read_only=True), None, host)


def glance_at(value: Any) -> tuple[Hashable, int | None]:
    """Of a GPU's array with a stream: all that its `Guest` depends on, and that stream."""
    if not isinstance(value, _tensor_class()):
        told = value.__cuda_array_interface__
        form = told["typestr"], told.get("mask") is None, *told["shape"], None
        return (*told["data"], *form, *(told.get("strides") or ())), told["stream"] or None
    if not value.is_cuda or value.requires_grad or value.is_neg():
        return None, None
    number = value.get_device()
    key = value.data_ptr(), value.shape, value.stride(), value.dtype, number
    return key, _torch_device(number)[1](number)


def with_current_stream(guest: Guest) -> Guest:
    """The stream that it named may since have been destroyed, though PyTorch's never are."""
    if guest.stream is None or isinstance(guest.owner, _tensor_class()):
        return guest
    return guest._replace(stream=guest.owner.__cuda_array_interface__.get("stream"))


def lasting_guest_of(value: Any, what: str) -> Guest:
    """Its owner is a capsule where possible, which holds the memory whatever befalls `value`."""
    if isinstance(value, np.ndarray):
        _checked(value.dtype, what)
        return Guest(Region.of(as_host_array(value, what)), None, value)
    if not hasattr(value, "__dlpack__"):
        return guest_of(value, what)
    _is_tensor(value, what)
    return _by_dlpack(value, _device_of(value, what), what)


def _tensor_class() -> Any:
    return getattr(sys.modules.get("torch"), "Tensor", ())


def _is_tensor(value: Any, what: str) -> bool:
    """Refuses PyTorch's tensors whose memory is not all there is to them."""
    if not isinstance(value, _tensor_class()):
        return False
    if value.requires_grad:
        raise TypeError(
            f"{what} requires grad, but autograd cannot see what a kernel does\n"
            "Pass `.detach()`, which shares its memory; for gradients, do so in a "
            "`torch.autograd.Function`."
        )
    if value.is_neg():
        raise TypeError(f"{what} is negated lazily; pass `.resolve_neg()`")
    return True


def _tensor(tensor: Any, what: str) -> Guest:
    """Its `__dlpack__` would take longer than the launch, and would not name its stream."""
    number = tensor.get_device()
    device, current_stream = _torch_device(number)
    dtype = _torch_dtype(tensor.dtype) or dtype_named(str(tensor.dtype).split(".")[-1], what)
    try:
        address, shape = tensor.data_ptr(), tuple(tensor.shape)
        strides = None if tensor.is_contiguous() else tensor.stride()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise NotShareable(f"{what} has no plain block of memory; pass a dense tensor")
    strides = strides and tuple(step * dtype.itemsize for step in strides)
    region = Region(address, shape, strides, dtype, False)
    return Guest(region, device, tensor, current_stream(number))


@cache
def _torch_dtype(dtype: Any) -> np.dtype[Any] | None:
    return DTYPES.get(str(dtype).removeprefix("torch."))


@cache
def _torch_device(number: int) -> tuple[Device, Callable[[int], int]]:
    torch = sys.modules["torch"]
    (device,) = devices_at(places.ROCM if torch.version.hip else places.CUDA, number)
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return device, quick or (lambda number: torch.cuda.current_stream(number).cuda_stream)


def _device_of(value: Any, what: str) -> Device | None:
    try:
        kind, number = value.__dlpack_device__()
    except AttributeError:
        raise TypeError(f"{what} has no values yet; launch outside `jax.jit` and its kin") from None
    except (BufferError, ValueError) as error:
        raise NotShareable(f"{what} cannot be shared: {error}") from None
    if kind in places.ON_HOST:
        return None
    if kind not in places.BACKEND_OF:
        raise NotShareable(
            f"{what} is on a device whose memory kernelbook cannot use (DLPack's type {kind!r}); "
            "move it to the CPU"
        )
    return devices_at(kind, number)[0]


def _by_dlpack(value: Any, device: Device | None, what: str) -> Guest:
    stream = None if device is None else device._connection.driver.native_stream
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=VERSION)
        except TypeError:
            capsule = value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        raise NotShareable(f"{what} cannot be shared: {error}") from None
    region = region_in(capsule, what)
    if isinstance(value, _tensor_class()):
        region = region._replace(is_read_only=False)  # Its older capsules have no version.
    return Guest(region, device, capsule)


def _by_cuda_interface(
    value: Any, interface: dict[str, Any], device: Device | None, what: str
) -> Guest:
    if interface.get("mask") is not None:
        raise NotShareable(f"{what} has a mask; fill in its masked values first")
    if (stream := interface.get("stream")) == 0:
        raise NotShareable(f"{what} names the stream 0, which `__cuda_array_interface__` forbids")
    dtype = _checked(np.dtype(interface["typestr"]), what)
    (address, is_read_only), strides = interface["data"], interface.get("strides")
    shape = tuple(interface["shape"])
    region = Region(address or 0, shape, strides and tuple(strides), dtype, bool(is_read_only))
    if device is None:
        gpus = devices_at(places.CUDA)
        device = next((d for d in gpus if 0 in shape or d._connection.driver.holds(address)), None)
        if device is None:
            raise NotShareable(f"{what} has an address that is on none of {gpus}")
    return Guest(region, device, value, stream)


@lru_cache(maxsize=256)
def _checked(dtype: np.dtype[Any], what: str) -> np.dtype[Any]:
    return dtype_named(dtype.name if dtype.isnative and not dtype.names else dtype.str, what)
