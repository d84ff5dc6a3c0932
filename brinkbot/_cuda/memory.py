"""Copies of host arrays in device memory."""

import bisect
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from brinkbot._cuda.device import Device, DeviceArray
from brinkbot._cuda.errors import DeviceLimitError

_ALIGNMENT = 64  # A copy's address equals its original's modulo this.


class DeviceMirror:
    """A copy on `device` of every array in the nested tuple `value` that `parent` lacks. Views stay views."""

    def __init__(self, device: Device, value: Any, parent: DeviceMirror | None = None) -> None:
        self._device = device
        self._parent = parent
        self._value = value  # Keeps the host addresses valid.
        self._starts: list[int] = []  # Of the blocks of overlapping arrays, in increasing order
        self._stops: list[int] = []
        arrays = [array for array in _iter_arrays(value) if array.size and not (parent and parent._contains(array))]
        for start, stop in sorted(map(byte_bounds, arrays)):
            if self._stops and start < self._stops[-1]:
                self._stops[-1] = max(self._stops[-1], stop)
            else:
                self._starts.append(start)
                self._stops.append(stop)
        self._offsets = []
        byte_count = 0
        for start, stop in zip(self._starts, self._stops, strict=True):
            self._offsets.append(byte_count + (start - byte_count) % _ALIGNMENT)
            byte_count = self._offsets[-1] + stop - start
        self._buffer = device.allocate_bytes(byte_count + _ALIGNMENT)  # Vector loads may pass an array's end.
        for start, stop, offset in zip(self._starts, self._stops, self._offsets, strict=True):
            host_bytes = _create_view(start, (stop - start,), np.dtype(np.uint8), None)
            device.upload_bytes(host_bytes, self._buffer[offset : offset + stop - start])

    def _contains(self, array: np.ndarray) -> bool:
        index = bisect.bisect_right(self._starts, array.ctypes.data) - 1
        return index >= 0 and array.ctypes.data < self._stops[index]

    def _locate_array(self, array: np.ndarray) -> tuple[DeviceArray, int]:
        """Return the device buffer that holds the copy of `array`, and the byte offset of its first element."""
        if not array.size:
            return self._buffer, 0
        if self._parent and not self._contains(array):
            return self._parent._locate_array(array)
        index = bisect.bisect_right(self._starts, array.ctypes.data) - 1
        return self._buffer, self._offsets[index] + array.ctypes.data - self._starts[index]

    def translate_addresses(self, value: Any) -> Any:
        """Return the nested tuple `value` with the device's addresses in its arrays, which the host must not read."""
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.translate_addresses, value))
        if isinstance(value, str | bytes | np.void):  # numba represents these by a host address.
            raise DeviceLimitError(
                f"device = 'cuda': user code has a field with the value {value!r}, expected numbers and arrays only"
            )
        if not isinstance(value, np.ndarray):
            return value
        buffer, offset = self._locate_array(value)
        view = _create_view(self._device.get_address(buffer) + offset, value.shape, value.dtype, value.strides)
        view.flags.writeable = value.flags.writeable
        return view

    def get_copy(self, array: np.ndarray) -> DeviceArray:
        """Return the copy of the contiguous `array`. Each record of a structured array is a row of bytes."""
        buffer, offset = self._locate_array(array)
        copy = buffer[offset : offset + array.nbytes]
        return (
            copy.reshape(*array.shape, array.itemsize)
            if array.dtype.names
            else copy.view(array.dtype).reshape(array.shape)
        )

    def upload_array(self, array: np.ndarray) -> None:
        """Update the copy of the contiguous `array`."""
        buffer, offset = self._locate_array(array)
        self._device.upload_bytes(array.reshape(-1).view(np.uint8), buffer[offset : offset + array.nbytes])

    def download_array(self, array: np.ndarray) -> None:
        """Update the contiguous `array` from its copy."""
        buffer, offset = self._locate_array(array)
        array.reshape(-1).view(np.uint8)[:] = self._device.download_array(buffer[offset : offset + array.nbytes])


def _iter_arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for field in value:
            yield from _iter_arrays(field)


def _create_view(address: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None) -> np.ndarray:
    """Return an array of `shape`, `dtype` and `strides` at `address`, without accessing that memory."""
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": f"|V{dtype.itemsize}"}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface | {"strides": strides})).view(dtype)
