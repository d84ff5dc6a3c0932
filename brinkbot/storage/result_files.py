"""An index of the Parquet files (parts) that contain a study's finished replicates."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from brinkbot.core.errors import InputError
from brinkbot.storage import parquet
from brinkbot.storage.manifest import StoredCell

_LOCATION_COLUMNS = ["cell", "part", "row"]


class TableColumns(NamedTuple):
    """The series of one table, concatenated over the rows of a `ResultFileIndex` that have any."""

    row_indices: np.ndarray
    lengths: np.ndarray  # The length of each row's series
    columns: dict[str, np.ndarray | pd.Series]  # A `Series` lacks the indices of the rows without that column.


class ResultFileIndex:
    """The scalar columns of every champion, and the file locations of its series.

    `directories` has the results directory of each of `cells`.

    Attributes:
        scalars: the stored scalar columns, with a row per champion, sorted by cell and `id_columns`.
        locations: the `cell`, `part` and `row` index of each champion, stored separately to avoid name collisions.
        window_means: each champion's mean score from its cell's epoch in `window_starts` on, or else NaN.
        series_names: for each part, the names of its non-scalar columns.
        other_lengths: the lengths of the parts that belong to none of the cells.
        damaged_count: the number of the cells' parts that fail their checksum.
    """

    subdirectory = parquet.PARTS

    def __init__(
        self,
        directories: Sequence[Path],
        cells: Sequence[StoredCell],
        id_columns: Sequence[str],
        window_starts: Mapping[int, int],
    ) -> None:
        self.series_names: list[list[str]] = []
        self.other_lengths: set[int] = set()
        self.damaged_count = 0
        self._sources: list[Path | pa.Buffer] = []
        scalars, locations, window_means = self._read_parts(directories, cells, id_columns, window_starts)
        keys = locations[["cell"]].join(scalars[list(id_columns)])
        keys = keys[keys["replicate"] < np.array([cell.replicates for cell in cells])[keys["cell"]]]
        # Two runs into one directory may both have stored a replicate, identically.
        self.scalars, self.locations, self.window_means = scalars, locations, window_means
        self._select_rows(keys.drop_duplicates().sort_values(["cell", *id_columns]).index.to_numpy())

    @property
    def replicate_keys(self) -> pd.MultiIndex:
        """The cell index and the replicate index of each row."""
        return pd.MultiIndex.from_arrays([self.locations["cell"], self.scalars["replicate"]])

    def drop_replicates(self, replicate_keys: pd.MultiIndex) -> None:
        """Remove the rows whose cell index and replicate index are in `replicate_keys`."""
        self._select_rows(np.flatnonzero(~self.replicate_keys.isin(replicate_keys)))

    def read_table_columns(self, table_name: str) -> TableColumns | None:
        """Return the concatenated series of the table `table_name`, or None if no row has one."""
        part_columns = [[name for name in names if name.startswith(f"{table_name}.")] for names in self.series_names]
        rows = self.locations[np.array(list(map(bool, part_columns)), bool)[self.locations["part"]]]
        if rows.empty:
            return None
        lengths = np.zeros(len(rows), np.int64)
        series = {}
        for column in dict.fromkeys(name for part in rows["part"].unique() for name in part_columns[part]):
            has_column = np.array([column in names for names in part_columns])[rows["part"]]
            lists = self.read_column(column, rows.index[has_column])
            lengths[has_column] = lists.value_lengths()
            series[column.removeprefix(f"{table_name}.")] = has_column, lists.flatten().to_numpy(zero_copy_only=False)
        columns = {
            name: values if has_column.all() else pd.Series(values, np.flatnonzero(has_column.repeat(lengths)))
            for name, (has_column, values) in series.items()
        }
        return TableColumns(rows.index.to_numpy(), lengths, columns)

    def read_series(self, name: str, champions: Iterable[int]) -> np.ndarray:
        """Return the series `name` of `champions`, which have equal lengths, as an array [champion, step]."""
        values = self.read_column(name, champions)
        return np.asarray(values.flatten()).reshape(len(values), -1)

    def read_column(self, name: str, champions: Iterable[int]) -> pa.Array:
        """Return the stored column `name`, with an element for each index in `champions`."""
        locations = self.locations.loc[list(champions)]
        part_indices, inverse = np.unique(locations["part"], return_inverse=True)
        arrays = []
        for part_index in part_indices:
            with pq.ParquetFile(self._sources[part_index]) as file:
                if name not in file.schema_arrow.names:
                    raise InputError(f"name = {name!r}: these results have no such stored column")
                arrays.append(file.read([name], use_threads=False)[name].combine_chunks())
        return pa.concat_arrays(arrays).take(np.cumsum([0, *map(len, arrays)])[inverse] + locations["row"].to_numpy())

    def _select_rows(self, indices: np.ndarray) -> None:
        self.scalars = self.scalars.take(indices).reset_index(drop=True)
        self.locations = self.locations.take(indices).reset_index(drop=True)
        self.window_means = self.window_means[indices]

    def _open_file(self, path: Path) -> tuple[pq.ParquetFile, Path | pa.Buffer] | None:
        """Return the file at `path` and the source from which to read it again, or None if it is damaged."""
        file = parquet.read_verified_file(path)
        return file and (file, path)

    def _read_parts(
        self,
        directories: Sequence[Path],
        cells: Sequence[StoredCell],
        id_columns: Sequence[str],
        window_starts: Mapping[int, int],
    ) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
        """Return the unsorted scalars, locations and window means of `cells`, reading each file once."""
        cell_indices = collections.defaultdict(list)
        for index, (directory, cell) in enumerate(zip(directories, cells, strict=True)):
            cell_indices[directory, cell.key, cell.length].append(index)
        files = (
            (directory, *file)
            for directory in dict.fromkeys(directories)
            for file in parquet.list_files(directory / self.subdirectory)
        )
        tables = []
        locations = [np.zeros((0, len(_LOCATION_COLUMNS)), np.int32)]
        window_means = [np.zeros(0)]
        for directory, key, length, path in files:
            if (directory, key, length) not in cell_indices:
                self.other_lengths.add(length)
            elif opened_file := self._open_file(path):
                part, source = opened_file
                self.series_names.append([field.name for field in part.schema_arrow if not _is_scalar(field)])
                table = part.read([field.name for field in part.schema_arrow if _is_scalar(field)], use_threads=False)
                for cell_index in cell_indices[directory, key, length]:
                    tables.append(table)
                    window_means.append(_compute_window_means(part, window_starts.get(cell_index)))
                    locations.append(
                        np.column_stack(np.broadcast_arrays(cell_index, len(self._sources), range(len(table))))
                    )
                self._sources.append(source)
            else:
                self.damaged_count += 1
        scalars = (
            pa.concat_tables(tables, promote_options="permissive").to_pandas()
            if tables
            else pd.DataFrame(columns=list(id_columns), dtype=int)
        )
        return (
            scalars,
            pd.DataFrame(np.concatenate(locations), columns=_LOCATION_COLUMNS, dtype=np.int32),
            np.concatenate(window_means),
        )


def _compute_window_means(part: pq.ParquetFile, first_epoch: int | None) -> np.ndarray:
    """Return each row's mean score in `part` from the one-based `first_epoch` on, or NaN if `first_epoch` is None."""
    if first_epoch is None:
        return np.full(part.metadata.num_rows, np.nan)
    series = part.read(["scores.score"], use_threads=False)["scores.score"].combine_chunks()
    scores = np.asarray(series.flatten()).reshape(len(series), -1)
    return np.asarray(scores[:, first_epoch - 1 :].mean(axis=1))


def _is_scalar(field: pa.Field) -> bool:
    """Return whether `field` is a scalar column. A dotted name is a series or a recording, or a legacy measure."""
    return field.name != "champion" and ("." not in field.name or pa.types.is_floating(field.type))
