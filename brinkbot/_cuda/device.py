"""The GPU, through CuPy. No other module imports CuPy."""

import functools
import tempfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from brinkbot._cuda.errors import DeviceLimitError
from brinkbot._cuda.kernel import KERNEL_NAME
from brinkbot._jit.debugging import IS_JIT_DISABLED
from brinkbot.core.errors import InputError, format_suggestion

DEVICE_NAMES = ("cpu", "cuda")
DeviceArray = Any  # An array of `Device.arrays`


class Device(Protocol):
    """The operations that brinkbot needs from a GPU. Those of one thread run in order."""

    @property
    def arrays(self) -> Any:
        """The module that has NumPy's interface for arrays on the device."""

    def start_thread(self) -> None:
        """Let the operations of the calling thread overlap with those of other threads."""

    def allocate_bytes(self, byte_count: int) -> DeviceArray:
        """Return an uninitialized array of `byte_count` bytes, or raise `DeviceLimitError` if memory is too low."""

    def get_address(self, array: DeviceArray) -> int: ...

    def upload_bytes(self, source: np.ndarray, target: DeviceArray) -> None: ...

    def download_array(self, source: DeviceArray) -> np.ndarray: ...

    def launch_kernel(self, ptx: bytes, block_count: int, thread_count: int, arguments: tuple[Any, ...]) -> None:
        """Start the kernel in `ptx` on `block_count` blocks of `thread_count` threads, with `arguments`."""


class _CudaDevice:
    def __init__(self, cupy: Any) -> None:
        self.arrays = cupy
        self._load_kernel = functools.cache(self._load_kernel_uncached)

    def start_thread(self) -> None:
        self.arrays.cuda.Stream(non_blocking=True).use()

    def allocate_bytes(self, byte_count: int) -> DeviceArray:
        try:
            return self.arrays.empty(byte_count, np.uint8)
        except self.arrays.cuda.memory.OutOfMemoryError:
            free_bytes, total_bytes = self.arrays.cuda.runtime.memGetInfo()
            raise DeviceLimitError(
                f"device = 'cuda': needs another {byte_count / 1e6:,.0f} MB, but the GPU has "
                f"{free_bytes / 1e6:,.0f} MB free of {total_bytes / 1e6:,.0f} MB; use fewer envs or workers"
            ) from None

    def get_address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    def upload_bytes(self, source: np.ndarray, target: DeviceArray) -> None:
        target.set(source)

    def download_array(self, source: DeviceArray) -> np.ndarray:
        return source.get()

    def launch_kernel(self, ptx: bytes, block_count: int, thread_count: int, arguments: tuple[Any, ...]) -> None:
        self._load_kernel(ptx)((block_count,), (thread_count,), arguments)

    def _load_kernel_uncached(self, ptx: bytes) -> Any:
        with tempfile.TemporaryDirectory() as directory:  # CuPy loads PTX only from a file.
            path = Path(directory, "kernel.ptx")
            path.write_bytes(ptx)
            return self.arrays.RawModule(path=str(path)).get_function(KERNEL_NAME)


def resolve_device(name: object) -> Device | None:
    """Return the GPU for the `name` "cuda", and None for "cpu". Raise `InputError` if the GPU is unavailable."""
    normalized_name = str(name).strip().lower()
    if normalized_name not in DEVICE_NAMES:
        raise InputError(f"device = {name!r}: unknown value; {format_suggestion(name, DEVICE_NAMES)}")
    return open_gpu() if normalized_name == "cuda" else None


@functools.cache
def open_gpu() -> Device:
    if IS_JIT_DISABLED:
        raise InputError("device = 'cuda': needs compiled code, but NUMBA_DISABLE_JIT is set")
    try:
        import cupy
    except ImportError as error:
        raise InputError(f"device = 'cuda': needs the extra `cuda`, as in pip install '.[cuda]' ({error})") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"device = 'cuda': found no NVIDIA GPU with a driver for CUDA 13 ({error})") from None
    return _CudaDevice(cupy)
