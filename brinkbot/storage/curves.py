"""The curves of unfinished replicates, which let a running or interrupted study be loaded without user code.

Each replicate has one file, curves/KEY-LENGTH-REPLICATE.parquet, with the identifier and series columns of a part. It
is replaced atomically as the replicate advances, and deleted after the replicate's part is written.
"""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brinkbot.core.atomic_files import write_atomic
from brinkbot.experiments.cell import Cell
from brinkbot.storage import parquet
from brinkbot.storage.columns import ID_COLUMNS
from brinkbot.storage.result_files import ResultFileIndex

Curves = Mapping[str, np.ndarray]  # By "table.column", an array [step] or [robot, step]

_SUBDIRECTORY = "curves"
_MAX_TIME_FRACTION = 0.005  # Of the scheduler's time, for writing curves
_MAX_INTERVAL_SECONDS = 60.0


class CurveWriter:
    """A rate-limited writer of curves to the results `directory`. A failed write never fails the run."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / _SUBDIRECTORY
        self._unsaved: dict[Path, tuple[Cell, int, Curves]] = {}
        self._next_write_time = 0.0

    def update_curves(self, cell: Cell, replicate: int, curves: Curves) -> None:
        """Set the `curves` of `replicate` of `cell` for the next write, unless they are empty."""
        if any(values.size for values in curves.values()):
            self._unsaved[self._get_path(cell, replicate)] = cell, replicate, curves

    def delete_curves(self, cell: Cell, replicate: int) -> None:
        path = self._get_path(cell, replicate)
        self._unsaved.pop(path, None)
        with contextlib.suppress(OSError):
            path.unlink()

    def write_curves_if_due(self) -> None:
        if self._unsaved and time.monotonic() >= self._next_write_time:
            self.write_curves()

    def write_curves(self) -> None:
        """Write the unsaved curves, and postpone the next write in proportion to the duration of this one."""
        start_time = time.monotonic()
        for path, arguments in list(self._unsaved.items()):
            with contextlib.suppress(OSError):
                self._directory.mkdir(exist_ok=True)
                write_atomic(path, _encode_curves(*arguments))
                del self._unsaved[path]
        end_time = time.monotonic()
        self._next_write_time = end_time + min((end_time - start_time) / _MAX_TIME_FRACTION, _MAX_INTERVAL_SECONDS)

    def _get_path(self, cell: Cell, replicate: int) -> Path:
        return self._directory / f"{cell.key}-{cell.length}-{replicate}.parquet"


def _encode_curves(cell: Cell, replicate: int, curves: Curves) -> bytes:
    series = {name: list(np.atleast_2d(values)) for name, values in curves.items()}
    row_count = len(next(iter(series.values())))
    identifiers = {"replicate": np.full(row_count, replicate, np.int32), "robot": np.arange(row_count, dtype=np.int32)}
    columns = {name: identifiers[name] for name in ID_COLUMNS[cell.settings["kind"]]}
    return parquet.encode_table(pa.table(columns | series), write_page_checksum=True)


class CurveFileIndex(ResultFileIndex):
    """A snapshot of the curve files in memory, since a running study replaces and deletes them."""

    subdirectory = _SUBDIRECTORY

    def _open_file(self, path: Path) -> tuple[pq.ParquetFile, pa.Buffer] | None:
        with contextlib.suppress(OSError, ValueError, pa.ArrowException):
            contents = pa.py_buffer(path.read_bytes())
            file = pq.ParquetFile(contents, page_checksum_verification=True)
            file.read(use_threads=False)
            return file, contents
        return None
