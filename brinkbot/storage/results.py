"""Access to a results directory as pandas tables."""

import copy
import functools
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from brinkbot.controllers.controller import Controller
from brinkbot.controllers.registry import parse_controller
from brinkbot.core.errors import InputError
from brinkbot.core.notebook import render_summary_html
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.cell_builder import create_cell
from brinkbot.plugins.registry import PluginRegistry
from brinkbot.storage import columns, combination, evolution_results
from brinkbot.storage.changes import compute_window_starts
from brinkbot.storage.curves import CurveFileIndex
from brinkbot.storage.labels import add_dependent_labels
from brinkbot.storage.manifest import StoredCell
from brinkbot.storage.result_files import ResultFileIndex
from brinkbot.storage.run_locks import is_running
from brinkbot.storage.stored_study import StoredStudy, open_study


def load(folder: str | Path | Iterable[str | Path], *, length: int | None = None) -> Results:
    """Load the results of the finished or unfinished study in `folder`, or of several studies for comparison.

    Args:
        folder: the results directory, or a list of them. With a list, the tables have a column `study`.
        length: for a study that was run at several lengths, the number of epochs or generations; by default, the
            maximum length with stored results.

    Example:
        results = brinkbot.load("runs/demo")
        print(results.summary)
    """
    directories: list[Any] = list(folder) if isinstance(folder, Iterable) and not isinstance(folder, str) else [folder]
    if not directories or not all(isinstance(directory, str | os.PathLike) for directory in directories):
        raise InputError(f"folder = {folder!r:.80}: should be a results directory, or a non-empty list of them")
    studies = [open_study(directory, length) for directory in directories]
    combination.validate_studies(studies)
    results = Results(studies, is_combined=directories[0] is not folder)
    if rule_differences := combination.describe_rule_differences(studies):
        warnings.warn(rule_differences, stacklevel=2)
    if results.missing:
        warnings.warn(f"{' with '.join(map(str, directories))} is incomplete: {results.shortfall}", stacklevel=2)
    return results


class PartialCurve(NamedTuple):
    """One series of an unfinished replicate."""

    cell: StoredCell
    replicate: int
    values: np.ndarray  # [robot, step], with one row in evolution


def _mark_rows(table: pd.DataFrame, is_partial: bool) -> pd.DataFrame:
    """Return `table` with a column `partial` of `is_partial`. An existing one gets the suffix "_result"."""
    new_name = columns.get_unique_name(columns.PARTIAL, "_result", table.columns)
    return table.rename(columns={columns.PARTIAL: new_name}).assign(**{columns.PARTIAL: is_partial})


def _format_large_number(value: Any) -> Any:
    """Return `value` as text without an exponent if it is a float of magnitude 1e3 to 1e12, or else unchanged."""
    return f"{value:,.0f}" if isinstance(value, float) and 1000 <= abs(value) < 1e12 else value


class Results:
    """The result tables of one or several studies. Each table starts with the `label_columns`.

    Only `curves` has rows of unfinished replicates.

    Attributes:
        folder: the results directory. For several studies, the default directory of their report.
        kind: "adaptation" or "evolution".
        settings: every setting that has an effect, with a list for each axis and for each difference between studies.
        axes: the column names of the task, the `study` if combined, and the grid axes.
        label_columns: the `axes`, and then the other settings that differ between cells, such as a default `mechanism`.
        versions: the versions of brinkbot, Python and the libraries that affect results.
        champions: one row for the selected controller of each robot or replicate.
        leading: the column of `champions` that cells are ranked by.
        missing: the number of replicates not yet finished.

    Example:
        results = brinkbot.run("demo")
        best = results.controller(results.champions["fresh_score"].idxmax())
    """

    ancestry = functools.cached_property(evolution_results.read_ancestry)
    diversity = functools.cached_property(evolution_results.read_diversity)
    pareto_front = functools.cached_property(evolution_results.read_pareto_front)
    compute_hypervolumes = evolution_results.compute_hypervolumes
    get_ancestor = evolution_results.get_ancestor
    get_pareto_controller = evolution_results.get_pareto_controller
    get_population = evolution_results.get_population

    def __init__(self, studies: Sequence[StoredStudy], *, is_combined: bool = False) -> None:
        manifest = combination.combine_manifests(studies) if is_combined else studies[0].manifest
        self.studies = studies
        self.folder = combination.get_report_directory(studies)
        self.name = manifest.name
        self.description = manifest.description
        self.settings = manifest.settings
        self.kind = studies[0].kind
        self.versions = combination.combine_versions(studies)
        self._id_columns = list(columns.ID_COLUMNS[self.kind])
        self._cell_studies = [study for study in studies for _ in study.manifest.cells]
        directories = [study.directory for study in self._cell_studies]
        try:
            self.manifest = add_dependent_labels(manifest, self.kind)
            window_starts = compute_window_starts(manifest.cells) if self.kind == "adaptation" else {}
            # A run writes a replicate's part before it deletes its curves, so reading in this order misses neither.
            self._curves = CurveFileIndex(directories, manifest.cells, self._id_columns, {})
            self._parts = ResultFileIndex(directories, manifest.cells, self._id_columns, window_starts)
            self._curves.drop_replicates(self._parts.replicate_keys)
        except (LookupError, TypeError, ValidationError, pa.ArrowException) as error:
            raise InputError(f"{self.source_name} contains a part file with an unexpected schema: {error!r}") from None
        self.other_lengths = self._parts.other_lengths
        self._cell_indices = self._parts.locations["cell"].to_numpy()
        self._labels = pd.DataFrame([cell.labels for cell in self.manifest.cells])
        self.label_columns: list[str] = list(self._labels.columns)
        self.axes = self.label_columns[: len(manifest.cells[0].labels)]
        self.control_indices = combination.find_controls_by_study(studies)  # Into `manifest.cells`
        derived_metrics = self._compute_derived_metrics(has_changes=bool(window_starts))
        # The ranking metric must be defined for every cell.
        if len(window_starts) == len(manifest.cells):
            self.leading = columns.SCORE_AFTER_CHANGE
        elif columns.AREA_PER_EPOCH in derived_metrics:
            self.leading = columns.AREA_PER_EPOCH
        else:
            self.leading = columns.SUMMARY_METRICS[self.kind][0]
        scalars = self._parts.scalars.rename(columns=lambda name: self._get_column_name(name, *derived_metrics))
        absent_metrics = {name: np.nan for name in columns.SUMMARY_METRICS[self.kind] if name not in scalars}
        self._scalars = scalars.assign(**absent_metrics, **derived_metrics)
        self.champions = self._get_label_rows(self._cell_indices).join(self._scalars)
        self._replicate_count = sum(cell.replicates for cell in manifest.cells)
        self.missing: int = self._replicate_count - self._scalars.groupby([self._cell_indices, "replicate"]).ngroups
        self._was_running = bool(self.missing) and any(is_running(study.directory) for study in studies)

    def __repr__(self) -> str:
        contents = f"{len(self._labels)} cells, {len(self.champions)} champions"
        if self.missing:
            contents += ", incomplete"
        return f"<Results of {self.name!r} in {self.source_name}: {contents}>"

    def _repr_html_(self) -> str:
        fields = {"description": self.description, "directory": self.source_name, "champions": len(self.champions)}
        fields["incomplete"] = self.shortfall if self.missing else ""
        return render_summary_html(
            f"Results of {self.name}", fields, None if self.champions.empty else self.summary.map(_format_large_number)
        )

    @property
    def shortfall(self) -> str:
        """A message that states the number of missing replicates, and how to compute or load the missing results."""
        state = "missing or damaged" if self._parts.damaged_count else "missing"
        advice = "The study is still running." if self._was_running else "Run the study again to resume it."
        if partial_count := len(self._curves.replicate_keys.unique()):
            advice += (
                f" The partial curves of {partial_count:,} are in results.curves and the report, but in no statistic."
            )
        if self.other_lengths:
            advice += f" Other results open with --length {max(self.other_lengths)}, or load(folder, length=...)."
        return f"{self.missing:,} of its {self._replicate_count:,} replicates are {state}. {advice}"

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        """The scores of finished replicates, with one row per robot and epoch, or per replicate and generation."""
        return self.table("scores")

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """The rows of `scores`, followed by those of unfinished replicates so far, for which `partial` is true."""
        return self.table("scores", include_partial=True)

    @functools.cached_property
    def gates(self) -> pd.DataFrame:
        """The mean count of each gate type per replicate and generation: in total, and able to affect an output."""
        return self.table("gates")

    @functools.cached_property
    def lineage(self) -> pd.DataFrame:
        """The score and gate counts of the champion's ancestor, per replicate and generation."""
        return self.table("lineage")

    @functools.cached_property
    def archive(self) -> pd.DataFrame:
        """The MAP-Elites archives, with one row per replicate and filled niche: score, measures and bin edges."""
        table = self.table("archive")
        champions = [champion for champion in self._scalars.index if self.has_series("archive.elite", champion)]
        return table.assign(champion=np.array(champions)[(table[self._get_column_name("elite")] == 0).cumsum() - 1])

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """One row per cell, ranked within each task by the `leading` metric, with its standard error over replicates.

        If the study has a no-fault control, `difference_from_control` is the `leading` metric minus the control's.
        """
        metrics = list(dict.fromkeys([self.leading, *columns.SUMMARY_METRICS[self.kind]]))
        cells = self._scalars.groupby([self._cell_indices, "replicate"])[metrics].mean().groupby(level=0)
        means = cells.mean()
        means.insert(0, "finished", cells.size())
        means.insert(2, f"{self.leading}_error", cells[self.leading].sem())
        if self.control_indices:
            control_means = pd.Series(self.control_indices, means.index).map(means[self.leading])
            means.insert(3, columns.CONTROL_DIFFERENCE, means[self.leading] - control_means)
        table = self._get_label_rows(means.index.to_numpy()).join(means.reset_index(drop=True))
        ranks = table.groupby("task", observed=True)[self.leading].rank(method="min", ascending=False)
        return table.assign(rank=ranks.astype(int)).sort_values(["task", "rank"], ignore_index=True)

    def series(self, name: str, champions: Iterable[int]) -> np.ndarray:
        """Read the series `name` of `champions` only, as an array of shape (champion, step).

        Args:
            name: the table and the column, as in "scores.score".
            champions: indices in `champions`, all of one cell.

        Example:
            curves = results.series("scores.score", range(10))
        """
        return self._parts.read_series(name, champions)

    def table(self, name: str, *, include_partial: bool = False) -> pd.DataFrame:
        """Return the stored table `name` in long format.

        Args:
            name: "scores", or the name of a table that the controller type or the method adds.
            include_partial: whether to add the column `partial`, and unfinished replicates' rows of scores or gates.

        Example:
            results.table("lineage")
        """
        finished = self._read_table(self._parts, name)
        if not include_partial:
            if finished is None:
                raise InputError(f"{self.source_name} holds no {name}{': ' + self.shortfall if self.missing else ''}")
            return finished
        tables = {False: finished, True: self._read_table(self._curves, name)}
        marked_tables = [_mark_rows(table, is_partial) for is_partial, table in tables.items() if table is not None]
        return pd.concat(marked_tables, ignore_index=True) if marked_tables else self.table(name)

    def values(self, axis: str) -> list[Any]:
        """Return the values of `axis`, in the study's order.

        Args:
            axis: one of `label_columns`.

        Example:
            results.values("bias")
        """
        return list(dict.fromkeys(cell.labels[axis] for cell in self.manifest.cells if axis in cell.labels))

    def read_partial_curves(self, name: str) -> list[PartialCurve]:
        """Return the series `name`, such as "scores.score", of each unfinished replicate, in grid order."""
        rows_by_replicate: Any = self._curves.scalars.groupby([self._curves.locations["cell"], "replicate"])
        return [
            PartialCurve(self.manifest.cells[cell_index], replicate, self._curves.read_series(name, rows.index))
            for (cell_index, replicate), rows in rows_by_replicate
        ]

    def list_started_cells(self) -> list[int]:
        """Return the indices in `manifest.cells` of the cells with a finished replicate or a partial curve."""
        return np.union1d(self._cell_indices, self._curves.locations["cell"]).tolist()

    def select_cells(self, cell_indices: Sequence[int]) -> Results:
        """Return a copy whose `champions` and partial curves are those of `cell_indices`, with unchanged indices."""
        selection = copy.copy(self)
        selection.champions = self.champions[np.isin(self._cell_indices[self.champions.index], cell_indices)]
        selection._curves = copy.copy(self._curves)
        keys = self._curves.replicate_keys
        selection._curves.drop_replicates(keys[~keys.isin(cell_indices, level=0)])
        return selection

    def get_study(self, champion: int) -> StoredStudy:
        """Return the study that contains `champion`."""
        return self._cell_studies[self._parts.locations["cell"][champion]]

    def has_series(self, name: str, champion: int) -> bool:
        """Return whether the series `name`, such as "gates.ann", is stored for `champion`."""
        return name in self._parts.series_names[self._parts.locations["part"][champion]]

    def read_stored_value(self, name: str, champion: int) -> Any:
        """Return the value of column `name`, such as "recording.packed", for `champion`, or None if not stored."""
        return self._parts.read_column(name, [champion])[0].as_py() if self.has_series(name, champion) else None

    def get_stored_cell(self, champion: int) -> StoredCell:
        """Return the manifest entry of the cell of `champion`. Unlike `cell`, this method needs no user code."""
        return self.manifest.cells[self._parts.locations["cell"][champion]]

    def cell(self, champion: int, *, trust: bool = False) -> Cell:
        """Return the cell of `champion`.

        Args:
            champion: a row index of `champions`.
            trust: whether to run the stored code of a user-defined task, controller type, gate or method.

        Example:
            env = results.cell(0).make_env()
        """
        stored = self.get_stored_cell(champion)
        registry = self._get_registry(champion, trust=trust)
        references = self.get_study(champion).manifest.fingerprints if "start" in stored.settings else {}
        plugin_references = {f"#{index}": name for index, name in enumerate(references)}
        return create_cell(
            plugin_references | stored.settings | self.manifest.get_assets(stored), registry, stored.labels
        )

    def controller(self, champion: int, *, trust: bool = False) -> Controller:
        """Return the controller of `champion`.

        Args:
            champion: a row index of `champions`.
            trust: whether to run the stored code of a user-defined task, controller type, gate or method.
        """
        registry = self._get_registry(champion, trust=trust)
        return parse_controller(self.read_controller_texts([champion])[0], f"champion {champion}", registry)

    def elite(self, row: int, *, trust: bool = False) -> Controller:
        """Return the controller of the MAP-Elites elite in `row`.

        Args:
            row: a row index of `archive`.
            trust: whether to run the stored code of a user-defined task, controller type, gate or method.

        Example:
            results.elite(results.archive["score"].idxmax())
        """
        champion, elite_index = (
            int(self.archive[column][row]) for column in ("champion", self._get_column_name("elite"))
        )
        text = self._parts.read_column("elites.controller", [champion])[0][elite_index].as_py()
        return parse_controller(text, f"elite {row}", self._get_registry(champion, trust=trust))

    def read_controller_texts(self, champions: Iterable[int]) -> list[str]:
        """Return the JSON of the controllers of `champions`."""
        return list(self._parts.read_column("champion", champions).to_pylist())

    @property
    def source_name(self) -> str:
        """The directories of the studies, for messages."""
        return " with ".join(str(study.directory) for study in self.studies)

    def _get_registry(self, champion: int, *, trust: bool) -> PluginRegistry:
        return self.get_study(champion).get_registry(trust=trust)

    def _read_table(self, index: ResultFileIndex, name: str) -> pd.DataFrame | None:
        """Return the table `name` of the files in `index` in long format, or None if they lack it."""
        if (table_columns := index.read_table_columns(name)) is None:
            return None
        rows, lengths, values_by_column = table_columns
        table = self._get_label_rows(index.locations["cell"].to_numpy()[rows].repeat(lengths))
        for column in self._id_columns:
            table[column] = index.scalars[column].to_numpy()[rows].repeat(lengths)
        if name in columns.STEP_TABLES:
            steps = np.arange(len(table)) - (lengths.cumsum() - lengths).repeat(lengths)
            table[columns.STEP_COLUMNS[self.kind]] = steps + columns.FIRST_STEPS[self.kind]
        for column, values in values_by_column.items():
            table[self._get_column_name(column, *table.columns)] = values
        return table

    def _compute_derived_metrics(self, *, has_changes: bool) -> dict[str, np.ndarray]:
        """Return the derived columns: `area_per_epoch` if `epochs` varies, `score_after_change` if `has_changes`."""
        metrics = {}
        if self.kind == "adaptation" and "epochs" in self.label_columns:
            lengths = np.array([cell.length for cell in self.manifest.cells])[self._cell_indices]
            metrics[columns.AREA_PER_EPOCH] = np.asarray(self._parts.scalars.get("area", np.nan)) / lengths
        if has_changes:
            metrics[columns.SCORE_AFTER_CHANGE] = self._parts.window_means
        return metrics

    def _get_column_name(self, stored_name: str, *used_names: str) -> str:
        """Return `stored_name`, with the suffix "_result" if it collides with a label column or with `used_names`."""
        return columns.get_unique_name(stored_name, "_result", [*self.label_columns, *used_names])

    def _get_label_rows(self, cell_indices: np.ndarray) -> pd.DataFrame:
        """Return a row of labels for each of `cell_indices`. Strings become categoricals, at one byte per row."""
        text_labels = self._labels.select_dtypes(exclude=["number", "bool"])
        dtypes: dict[Any, Any] = {
            axis: pd.CategoricalDtype(text_labels[axis].dropna().unique()) for axis in text_labels
        }
        return self._labels.astype(dtypes).take(cell_indices).reset_index(drop=True)
