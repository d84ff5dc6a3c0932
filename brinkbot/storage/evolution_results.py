"""The members of `Results` that give ancestors, population snapshots and Pareto fronts."""

import bisect
import collections
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from brinkbot.algorithms.base import MAX_CONTROLLER_BYTES
from brinkbot.algorithms.lineage import MISSING
from brinkbot.algorithms.objectives import compute_hypervolume, parse_objectives
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.registry import parse_controller
from brinkbot.core.errors import InputError
from brinkbot.experiments.ancestors import LineOfDescent, create_search, recreate_ancestors
from brinkbot.experiments.population_log import decode_snapshot
from brinkbot.experiments.rules import RULES_VERSION
from brinkbot.storage.columns import get_unique_name
from brinkbot.storage.manifest import VERSION
from brinkbot.storage.versions import get_installed_versions

Results = Any  # `brinkbot.Results`, whose module imports this one

FRONT_CONTROLLERS = "pareto_controllers.json"
_LINE_COLUMNS = (
    "ancestry.generation",
    "ancestry.candidate",
    "ancestry.mate_id",
    "ancestry.score",
    "births.operator_code",
    "births.rng_state",
)
_REFERENCE_MARGIN = 0.1  # The default reference point's distance from the worst value, as a fraction of the range


def read_ancestry(self: Results) -> pd.DataFrame:
    """The champions' lines of descent, with one row per ancestor: its generation, score, id and parents' ids."""
    return _read_champion_table(self, "ancestry")


def read_diversity(self: Results) -> pd.DataFrame:
    """The genotypic and behavioural diversity of the candidates, per replicate and generation."""
    return self.table("diversity")


def read_pareto_front(self: Results) -> pd.DataFrame:
    """The final Pareto fronts, with one row per replicate and non-dominated controller: score and measures."""
    return _read_champion_table(self, "pareto_front")


def get_ancestor(self: Results, index: int, generation: int, *, trust: bool = False) -> Controller:
    """Return the latest ancestor of champion `index` that was created in or before `generation`.

    Args:
        index: a row index of `champions`.
        generation: a generation from 0 to the study's `generations`.
        trust: whether to run the stored code of a user-defined task, controller type, gate or method.

    Example:
        founder = results.get_ancestor(0, 0)
    """
    _validate_champion_index(self, index)
    _validate_index("generation", generation, self.get_stored_cell(index).length + 1)
    line = _read_line_of_descent(self, index)
    position = bisect.bisect_right(line.generations, generation) - 1
    if position < 0 or line.candidates[position] == MISSING:
        generations = line.generations[line.candidates.count(MISSING) :]
        available = f"ancestors only from generation {generations[0]}" if generations else "no ancestors"
        raise InputError(
            f"generation = {generation}: champion {index} was resumed from a checkpoint of brinkbot 0.2, and has "
            f"{available}"
        )
    block_length = _compute_block_length(self, index, trust)
    ancestors = _recreate_block(self, index, position - position % block_length, block_length, trust)
    return _parse_controllers(self, index, [ancestors[position].to_json(0)], trust)[0]


def get_population(self: Results, index: int, generation: int, *, trust: bool = False) -> list[Controller]:
    """Return the controllers in the snapshot of `generation`, in the replicate of champion `index`.

    Args:
        index: a row index of `champions`.
        generation: a multiple of the setting `snapshot_every`. Generation 0 has all the `founders`.
        trust: whether to run the stored code of a user-defined task, controller type, gate or method.

    Example:
        scores = brinkbot.Problem(results.cell(0)).evaluate(results.get_population(0, 100))["score"]
    """
    _validate_champion_index(self, index)
    stored_cell = self.get_stored_cell(index)
    if not self.has_series("snapshots.controllers", index):
        raise InputError(f"index = {index}: has no snapshots; evolve it with snapshot_every greater than 0")
    _validate_index("generation", generation, stored_cell.length + 1)
    position, remainder = divmod(generation, interval := stored_cell.settings["snapshot_every"])
    if remainder:
        raise InputError(f"generation = {generation}: should be a multiple of snapshot_every = {interval}")
    snapshot = _read_stored_value(self, "snapshots.controllers", index)[position]
    stored = _parse_controllers(self, index, decode_snapshot(snapshot), trust)
    controller_count = self.read_stored_value("snapshots.controller_count", index)[position]
    if len(stored) == controller_count:
        return stored
    search = create_search(self.cell(index, trust=trust), int(self.champions["replicate"][index]))
    texts = [search.create([member]).to_json(0) for member in range(controller_count)]
    founders = _parse_controllers(self, index, texts, trust)
    if any(expected.to_json() != actual.to_json() for expected, actual in zip(stored, founders, strict=False)):
        raise _create_recreation_error(self, index, "the recreated founders differ from the stored ones")
    return founders


def get_pareto_controller(self: Results, row: int, *, trust: bool = False) -> Controller:
    """Return the controller in `row` of `pareto_front`.

    Args:
        row: a row index of `pareto_front`.
        trust: whether to run the stored code of a user-defined task, controller type, gate or method.

    Example:
        results.get_pareto_controller(results.pareto_front["score"].idxmax())
    """
    champions = self.pareto_front["champion"].to_numpy()
    _validate_index("row", row, len(champions))
    champion = int(champions[row])
    text = _read_stored_value(self, FRONT_CONTROLLERS, champion)[row - champions.searchsorted(champion)]
    return _parse_controllers(self, champion, [text], trust)[0]


def compute_hypervolumes(self: Results, reference_point: Mapping[str, float] | None = None) -> pd.DataFrame:
    """Return the `hypervolume` of each replicate's Pareto front and its reference point, indexed like `champions`.

    Args:
        reference_point: a value for each objective, by name. By default it is worse, by a tenth of the range, than the
            worst value on any of these results' fronts with the same task and objectives.

    Example:
        results.compute_hypervolumes({"score": 0, "switches": 100})
    """
    points_by_group: dict[tuple[Any, ...], dict[int, np.ndarray]] = collections.defaultdict(dict)
    fronts: Any = self.pareto_front.groupby("champion")
    for champion, front in fronts:
        if champion in self.champions.index and self.has_series(FRONT_CONTROLLERS, champion):
            stored_cell = self.get_stored_cell(champion)
            names, signs = zip(*sorted(parse_objectives(stored_cell.settings["objectives"]).items()), strict=True)
            points = get_objective_values(self, front, names) * signs
            points_by_group[stored_cell.labels["task"], names, signs][champion] = points
    rows = {}
    for (_, names, signs), points_by_champion in points_by_group.items():
        if reference_point is None:
            all_points = np.concatenate(list(points_by_champion.values()))
            ranges = np.ptp(all_points, axis=0)
            reference = all_points.min(axis=0) - _REFERENCE_MARGIN * np.where(ranges > 0, ranges, 1)
        else:
            reference = _to_reference_vector(reference_point, names) * signs
        columns = {f"{name}_reference": value for name, value in zip(names, reference * signs, strict=True)}
        for champion, points in points_by_champion.items():
            rows[champion] = {"hypervolume": compute_hypervolume(points, reference)} | columns
    table = pd.DataFrame.from_dict(rows, orient="index")
    return self.champions[[*self.label_columns, "replicate"]].join(table, how="inner", suffixes=("", "_result"))


def get_objective_values(results: Results, front: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return the objectives `names` in `front`, some rows of `pareto_front`, as an array [row, objective].

    In combined results, a setting that differs between the studies may have taken the column name of a measure.
    """
    return front[[get_unique_name(name, "_result", results.label_columns) for name in names]].to_numpy()


def _to_reference_vector(reference_point: Any, names: Sequence[str]) -> np.ndarray:
    """Return the values of `reference_point` for the objectives `names`. Raise `InputError` for an invalid value."""
    values = [reference_point.get(name) if isinstance(reference_point, Mapping) else None for name in names]
    if not all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values):
        raise InputError(
            f"reference_point = {reference_point!r}: should be a dict with a finite number for each of: "
            f"{', '.join(names)}"
        )
    return np.array(values, float)


def _read_champion_table(results: Results, name: str) -> pd.DataFrame:
    """Return the table `name`, with each row's index in `champions` as the column `champion`."""
    keys = [*results.label_columns, "replicate"]
    return results.table(name).merge(results.champions[keys].rename_axis("champion").reset_index(), on=keys)


def _validate_champion_index(results: Results, index: object) -> None:
    if results.champions.empty:
        raise InputError(f"index = {index!r}: {results.source_name} contains no finished replicate yet")
    _validate_index("index", index, len(results.champions))


def _validate_index(name: str, value: object, count: int) -> None:
    """Raise `InputError` unless `value`, the argument `name`, is an integer in [0, `count`)."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 0 <= int(value) < count:
        raise InputError(f"{name} = {value!r}: should be an integer from 0 to {count - 1:,}")


def _parse_controllers(results: Results, champion: int, texts: list[str], trust: bool) -> list[Controller]:
    """Return the controllers in the JSON `texts`, which need the same user code as `champion`."""
    registry = results.controller(champion, trust=trust).kind.sources
    return [parse_controller(text, "a stored controller", registry) for text in texts]


@functools.lru_cache(maxsize=1)
def _read_stored_value(results: Results, name: str, champion: int) -> Any:
    return results.read_stored_value(name, champion)


@functools.lru_cache(maxsize=1)
def _read_line_of_descent(results: Results, champion: int) -> LineOfDescent:
    if not results.has_series("births.rng_state", champion):
        raise InputError(
            f"index = {champion}: has no ancestry, which the methods genetic, map-elites, nsga-ii and novelty-search "
            f"record since brinkbot 0.3; its method is {results.get_stored_cell(champion).settings['method']!r}"
        )
    return LineOfDescent(*(results.read_stored_value(name, champion) for name in _LINE_COLUMNS))


@functools.lru_cache(maxsize=1)
def _compute_block_length(results: Results, champion: int, trust: bool) -> int:
    """Return the number of ancestors of `champion` that may be in memory at a time."""
    search = create_search(results.cell(champion, trust=trust), 0)
    return max(1, MAX_CONTROLLER_BYTES // search.kind.get_max_bytes(search.create([0])))


@functools.lru_cache(maxsize=1)
def _recreate_block(results: Results, champion: int, start: int, length: int, trust: bool) -> dict[int, Controllers]:
    """Return the ancestors of `champion` at `length` positions from `start` on its line of descent."""
    # Both controllers are serialized by this release, whose JSON may have fields that the stored JSON lacks.
    champion_json = results.controller(champion, trust=trust).to_json()
    ancestors = recreate_ancestors(
        results.cell(champion, trust=trust),
        int(results.champions["replicate"][champion]),
        _read_line_of_descent(results, champion),
        range(start, start + length),
        lambda text: _parse_controllers(results, champion, [text], trust)[0].to_json() == champion_json,
    )
    if ancestors is None:
        raise _create_recreation_error(results, champion, "the line of descent doesn't reproduce its stored champion")
    return ancestors


def _create_recreation_error(results: Results, champion: int, mismatch: str) -> InputError:
    """Return the error for a `mismatch` in the replicate of `champion`, with the versions that may have caused it."""
    study = results.get_study(champion)
    stored = study.versions | {"rules_version": study.manifest.rules_version}
    installed = {"brinkbot": VERSION, **get_installed_versions(), "rules_version": RULES_VERSION}
    differences = [
        f"{name} {value} (now {installed.get(name)})" for name, value in stored.items() if value != installed.get(name)
    ]
    requirement = ", ".join(differences) or "code whose results depend only on its seeds"
    return InputError(f"index = {champion}: {mismatch}; recreating controllers needs {requirement}")
