"""The packed format of recordings: JSON metadata and quantized time series. player.js has a second decoder.

A recording is a zlib stream that starts with a JSON line, whose `series` lists each series' name, shape, unit,
`smooth` flag, minimum and bit count. The bit planes of each series follow, least significant first, with the step as
the fastest-varying index. A series is quantized to integer multiples of its unit. A smooth series is also
delta-encoded, and then zigzag-encoded: 0, −1, 1, −2 → 0, 1, 2, 3.
"""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from brinkbot.envs.state_recorder import TimeSeries

_MAX_UNPACKED_BYTES = 50_000_000
_MAX_VALUE_COUNT = 50_000_000
_MAX_MAGNITUDE = 2**28  # Every zigzag-encoded delta then fits JavaScript's 32-bit integers.


def pack_recording(metadata: Mapping[str, Any], series: Mapping[str, TimeSeries]) -> bytes:
    """Return the JSON-serializable `metadata` and the time `series` in the packed format."""
    descriptors, planes = [], []
    for name, (values, unit, smooth) in series.items():
        if values.dtype.kind == "f":
            values = np.nan_to_num(values)
            is_integral = np.array_equal(values, np.rint(values))
            unit = max(1 if is_integral else unit, float(abs(values).max(initial=0)) / _MAX_MAGNITUDE)
            values = np.rint(values / unit)
        else:
            unit = 1
        integers = np.ascontiguousarray(np.moveaxis(values, 0, -1), np.int32)
        if smooth:
            deltas = np.diff(integers, prepend=np.int32(0))
            integers = deltas << 1 ^ deltas >> 31
        minimum = int(integers.min(initial=0))
        integers = integers - minimum
        bit_count = int(integers.max(initial=0)).bit_length()
        planes += [np.packbits(integers & 1 << bit != 0, bitorder="little").tobytes() for bit in range(bit_count)]
        descriptors.append([name, values.shape, unit, smooth, minimum, bit_count])
    return zlib.compress(b"".join([json.dumps({**metadata, "series": descriptors}).encode(), b"\n", *planes]))


def unpack_recording(packed: bytes) -> dict[str, Any]:
    """Return the metadata in `packed`, with an additional array for each series."""
    header, _, payload = zlib.decompressobj().decompress(packed, _MAX_UNPACKED_BYTES).partition(b"\n")
    data = json.loads(header)
    planes = np.frombuffer(payload, np.uint8)
    value_count = sum(math.prod(shape) for _, shape, *_ in data["series"])
    if value_count > _MAX_VALUE_COUNT:
        raise ValueError(f"the recording has {value_count:,} values, expected at most {_MAX_VALUE_COUNT:,}")
    for name, shape, unit, smooth, minimum, bit_count in data.pop("series"):
        count = math.prod(shape)
        integers = np.zeros(count, np.int32)
        for bit in range(min(bit_count, 32)):
            plane, planes = np.split(planes, [-(-count // 8)])
            integers |= np.unpackbits(plane, count=count, bitorder="little").astype(np.int32) << bit
        integers = integers.reshape(*shape[1:], shape[0]) + minimum
        integers = (integers >> 1 ^ -(integers & 1)).cumsum(axis=-1) if smooth else integers
        data[name] = np.moveaxis(integers, -1, 0) * unit
    return data
