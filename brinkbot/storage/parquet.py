"""The Parquet files of a results directory, which docs/reference/results.md describes.

Each part and checkpoint is written atomically and is immutable. Its name is KEY-LENGTH-CHECKSUM.parquet.
"""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brinkbot.core.atomic_files import write_atomic

PARTS, STATES, CHECKPOINTS = "parts", "states", "checkpoints"


def encode_table(table: pa.Table, **options: bool) -> bytes:
    """Return `table` as the bytes of a compressed Parquet file, written with pyarrow's `options`."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False, **options)
    return bytes(sink.getvalue())


def write_file(subdirectory: Path, key: str, length: int, contents: bytes) -> Path:
    """Write `contents` to `subdirectory` for the cell with `key` and `length`, and return the file's path."""
    subdirectory.mkdir(exist_ok=True)
    path = subdirectory / f"{key}-{length}-{_compute_checksum(contents)}.parquet"
    write_atomic(path, contents)
    return path


def list_files(subdirectory: Path) -> Iterator[tuple[str, int, Path]]:
    """Yield the cell key, length and path of each Parquet file in `subdirectory`."""
    for path in sorted(subdirectory.glob("*-*-*.parquet")):
        key, length, _ = path.stem.split("-", 2)
        if length.isdecimal() and path.is_file():
            yield key, int(length), path


def read_verified_file(path: Path) -> pq.ParquetFile | None:
    """Return the Parquet file at `path`, or None if the file is missing or fails its checksum."""
    with contextlib.suppress(OSError, pa.ArrowException):
        contents = path.read_bytes()
        if path.stem.endswith(_compute_checksum(contents)):
            return pq.ParquetFile(pa.BufferReader(contents))
    return None


def read_replicate_indices(path: Path) -> np.ndarray:
    """Return the replicate index of each row of the result file at `path`, or an empty array if the file is corrupt."""
    file = read_verified_file(path)
    return file.read(["replicate"], use_threads=False)["replicate"].to_numpy() if file else np.zeros(0, np.int32)


def _compute_checksum(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]
