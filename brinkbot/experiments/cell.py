"""A cell: one point of a study's grid, with its storage key and its replicates' seeds."""

import dataclasses
import functools
import json
import pickle
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from brinkbot._cuda.device import Device
from brinkbot.algorithms.adapter import Adapter
from brinkbot.controllers.batch import select_rows
from brinkbot.controllers.controller import Controller
from brinkbot.core.errors import InputError
from brinkbot.core.rng import derive_seed
from brinkbot.envs.conditions import get_setting_value
from brinkbot.evaluation.modes import EvaluationMode
from brinkbot.experiments.base import CellComponents, ExperimentConfig, ReplicateRunner
from brinkbot.plugins.pickling import serialize_with_user_code
from brinkbot.plugins.registry import PluginRegistry
from brinkbot.robots.model import RobotModel

EXTENSIBLE_SETTINGS = ("epochs", "generations", "replicates")  # A stored study can resume with higher values of these.


@dataclasses.dataclass(frozen=True)
class Cell:
    """One point of a study's grid. `results.cell(i)` and `brinkbot.read_study(...).cells` return cells.

    Attributes:
        labels: its task, its value on each axis, and its other settings that differ between the study's cells.
        settings: all settings that apply to it, defaults included.

    Example:
        cell = brinkbot.read_study("demo").cells[0]
        env, seed = cell.make_env(), cell.seed(0)
    """

    labels: dict[str, Any]
    settings: dict[str, Any]
    non_default_settings: dict[str, Any] = dataclasses.field(repr=False)
    sources: PluginRegistry = dataclasses.field(repr=False)
    experiment: ExperimentConfig = dataclasses.field(repr=False, compare=False)
    components: CellComponents = dataclasses.field(repr=False, compare=False)
    # The labels of the task and the axes, which are stored. The others are derived from the cells' settings.
    grid_labels: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_cell, (self.pickled,)

    @functools.cached_property
    def pickled(self) -> bytes:
        """The serialized cell for worker processes, including the user code as of the first access."""
        return serialize_with_user_code(vars(self) | {"task_fingerprint": self.task_fingerprint})

    @functools.cached_property
    def key(self) -> str:
        """The storage key of the cell's results, which is independent of `EXTENSIBLE_SETTINGS`."""
        fingerprints = {name: plugin.fingerprint for name, plugin in self.sources.plugins.items()}
        contents = {**self.sources.texts, **fingerprints}
        files = {"files": contents | {"": self.task_fingerprint}} if contents else {}
        return f"{derive_seed(self._serialize_settings(self.non_default_settings | files, EXTENSIBLE_SETTINGS)):016x}"

    @functools.cached_property
    def task_fingerprint(self) -> str:
        """A hash of the tasks' behaviour that their settings and code don't determine, such as files they read."""
        return self.components.compute_task_fingerprint()

    @property
    def length(self) -> int:
        """The number of epochs or generations."""
        return self.experiment.length

    @property
    def replicates(self) -> int:
        """The number of replicates."""
        return int(self.settings["replicates"])

    @functools.cached_property
    def estimated_cost(self) -> int:
        """The approximate cost of a replicate, in robot-steps of the planar physics."""
        return self.experiment.estimate_cost(self.components)

    @property
    def evaluation_mode(self) -> EvaluationMode:
        """The mode in which the cell's controllers are evaluated: independently, or jointly in one arena."""
        return self.experiment.get_evaluation_mode(self.components.task)

    @property
    def title(self) -> str:
        """The `labels`, formatted as one line."""
        return format_labels(self.labels)

    def seed(self, replicate: int) -> int:
        """Return the root seed of all random numbers in the replicate with index `replicate`.

        Args:
            replicate: the replicate's index, from 0.
        """
        return derive_seed(self._seed_label, replicate)

    def create_replicate(self, replicate_index: int, device: Device | None = None) -> ReplicateRunner:
        """Return the replicate `replicate_index` in its initial state, to run on `device`."""
        return self.experiment.create_replicate(self.components, self.seed(replicate_index), replicate_index, device)

    def make_env(self, **changes: Any) -> Any:
        """Return the task as an environment for `Controller.act`: PettingZoo for foot-bots, and otherwise Gymnasium.

        If the cell has scheduled changes, the task is that of the final phase. Each randomized setting has its first
        value.

        Args:
            changes: environment settings that override the cell's, such as `render_mode`. With `robot_model`,
                the settings that have their default value get that model's default.
        """
        return self.components.task.make_env(**changes)

    def learners(self, replicate: int) -> list[tuple[Controller, Adapter]]:
        """Return each robot's initial controller and its `Adapter` in `replicate`. The method must be hill climbing.

        Args:
            replicate: the replicate's index, from 0.

        Example:
            controller, adapter = cell.learners(0)[0]
        """
        method = self.components.method
        if not Adapter.supports_method(method):
            raise InputError(
                f"method = {self.settings['method']!r}: learners supports only hill climbing; use brinkbot.run"
            )
        for name in ("changes", "episodes", "randomize"):
            if name in self.non_default_settings:
                raise InputError(f"{name}: learners supports only hill climbing without {name}; use brinkbot.run")
        seed, robots = self.seed(replicate), range(self.settings["robots"])
        options: dict[str, Any] = {}
        for config in (method, *self.components.controller_factory.variations):
            options |= config.get_settings()
        options |= {"seed": seed, "least_score": self.components.least_score}
        controller_type = self.components.controller_factory.controller_type
        arrays = self.components.controller_factory.create(seed, replicate, robots).arrays
        controllers = [
            controller_type.controller_class(controller_type, select_rows(arrays, robot)) for robot in robots
        ]
        return [
            (controller, Adapter(controller, self.settings["mechanism"], robot=robot, **options))
            for robot, controller in enumerate(controllers)
        ]

    @functools.cached_property
    def _seed_label(self) -> str:
        """The serialized settings that seeds derive from, without the names and paths of user-defined components."""
        settings = {name: self.sources.anonymize_references(value) for name, value in self.non_default_settings.items()}
        if "start" in settings:
            settings["start"] = True
        if randomized := settings.get("randomize"):
            settings["randomize"] = {
                name: [self.sources.anonymize_references(get_setting_value(value)) for value in values]
                for name, values in randomized.items()
            }
        excluded_names = (
            *EXTENSIBLE_SETTINGS,
            "changes",
            *self.experiment.seed_independent_settings,
            *self.components.phases[0].task.seed_independent_settings,
        )
        return self._serialize_settings(settings, excluded_names)

    def _serialize_settings(self, settings: Mapping[str, Any], excluded_names: tuple[str, ...]) -> str:
        """Return canonical JSON of `settings` without `excluded_names`, and of the cell's arena."""
        included = {name: value for name, value in settings.items() if name not in (*excluded_names, "arena")}
        arena = self.settings["arena"].model_dump(exclude_defaults=True) if "arena" in self.settings else None
        return json.dumps([included, arena], sort_keys=True, default=_to_hashed_value)


def _to_hashed_value(value: Any) -> Any:
    """Return `value` in JSON types. A robot model omits its defaults, so that a new field changes no seed or key."""
    return value.model_dump(exclude_defaults=True) if isinstance(value, RobotModel) else to_jsonable_python(value)


@functools.lru_cache(maxsize=16)
def _unpickle_cell(pickled: bytes) -> Cell:
    cell = Cell.__new__(Cell)
    vars(cell).update(pickle.loads(pickled))
    return cell


def format_labels(labels: Mapping[str, Any]) -> str:
    """Join `labels` with commas. A value that isn't a string is preceded by its name."""
    return ", ".join(value if isinstance(value, str) else f"{name} {value}" for name, value in labels.items())
