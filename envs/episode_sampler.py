"""The episodes of an evaluation: their number, their seeds and conditions, and the aggregation of their scores."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic_core import to_jsonable_python

from brinkbot.core.config import ActiveIf, Config
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.rng import derive_seed
from brinkbot.core.validation import FrozenModel, require_choice, require_integer
from brinkbot.envs.base import TaskConfig, TaskRuntime
from brinkbot.envs.conditions import Condition, ConditionSpace, format_condition_labels, get_value_label
from brinkbot.envs.registry import create_task_config
from brinkbot.plugins.registry import PluginRegistry

TaskFactory = Callable[[Mapping[str, Any]], TaskConfig]  # Takes raw settings

# Each function reduces scores [controller, episode]. Unlike `mean`, `cumsum` has one order of summation for all shapes.
AGGREGATES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda scores: scores.cumsum(axis=1)[:, -1] / scores.shape[1],
    "median": lambda scores: np.median(scores, axis=1),
    "min": lambda scores: scores.min(axis=1),
}


class EpisodeConfig(Config):
    """The settings of evaluation over several episodes and conditions."""

    episodes: Annotated[int, require_integer(1, 1000)] = 1
    """Number of [episodes](../how-to/robustness.md) per evaluation. Without an arena, each is a set of `trials`."""
    aggregate: Annotated[str, require_choice(AGGREGATES), ActiveIf(lambda config: config.episodes > 1)] = "mean"
    """The statistic of the episodes' scores that is the evaluation's score."""
    randomize: dict[str, list[Any]] | None = None
    """A [table of task settings](../how-to/robustness.md), each with a list of values. Every episode draws one."""

    # Random `steps` or `physics` would override the task's own `warmup_settings`.
    warmup_settings: ClassVar[dict[str, Any]] = {"episodes": 1, "randomize": None}


class Episode(NamedTuple):
    """One episode of an evaluation."""

    seed: int
    condition: Condition


@dataclasses.dataclass(frozen=True)
class EpisodeSampler:
    """The mapping from an evaluation's seed to its episodes, for one task. `create_episode_sampler` validates it."""

    config: EpisodeConfig
    conditions: ConditionSpace  # Only the randomized settings that apply to the task
    task_factory: TaskFactory
    task: TaskConfig  # The task under the first condition
    settings: dict[str, Any]  # The active task settings that are equal in all conditions
    non_default_settings: dict[str, Any]  # Those of `settings` that differ from the default in some condition
    explicit_settings: dict[str, Any]  # Those of `non_default_settings` that the task's `defaults` don't supply
    varying_names: frozenset[str]  # The randomized settings, and those whose defaults depend on them
    estimated_cost: int  # Of one evaluation, in planar robot-steps
    min_trial_count: int  # The minimum number of robots or trials in an episode

    @property
    def is_single_episode(self) -> bool:
        """Whether an evaluation is exactly one episode of `task`."""
        return self.config.episodes == 1 and not self.conditions.values

    def draw_episodes(self, seed: int) -> list[Episode]:
        """Return the episodes of the evaluation with `seed`. The first has `seed` itself."""
        seeds = [seed, *(derive_seed(seed, "episode", index) >> 1 for index in range(1, self.config.episodes))]
        return [Episode(seed, self.conditions.draw_condition(seed)) for seed in seeds]

    def aggregate_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return each controller's score, given `scores` [controller, episode]."""
        return AGGREGATES[self.config.aggregate](scores)

    def create_task(self, condition: Condition) -> TaskConfig:
        """Return the task under `condition`. Raise `InputError` if its settings are incompatible."""
        return _create_condition_task(self.task_factory, self.task, self.explicit_settings, self.conditions, condition)

    def with_overrides(self, overrides: Mapping[str, Any], plugins: PluginRegistry) -> EpisodeSampler:
        """Return a sampler whose task has the settings `overrides`, for `plugins`. The others stay randomized."""
        randomized = {name: values for name, values in self.conditions.values.items() if name not in overrides}
        sampler = create_episode_sampler(
            self.task.name,
            self.explicit_settings | dict(overrides),  # Defaults can depend on `overrides`.
            self.config.model_copy(update={"randomize": randomized}),
            plugins,
        )
        if unknown_names := overrides.keys() - sampler.settings.keys():
            name = min(unknown_names, key=str)
            raise InputError(f"{name!r} is not a setting of this task; {format_suggestion(name, sampler.settings)}")
        return sampler

    def create_validation_tasks(self) -> list[TaskConfig]:
        """Return tasks that together have every value of every randomized setting."""
        return list(map(self.create_task, self.conditions.list_validation_conditions()))

    def create_runtime(self) -> TaskRuntime:
        """Return a runtime of `task` for which `create_evaluator` runs this sampler's episodes."""
        runtime = self.task.create_runtime()
        if self.is_single_episode:
            return runtime
        # Without subsampling, all candidates of a generation share one seed, and so the same conditions.
        return dataclasses.replace(runtime, sampler=self, subsampling_factor=1.0)


def create_episode_sampler(
    task_name: str, raw_settings: Mapping[str, Any], config: EpisodeConfig, plugins: PluginRegistry, **context: Any
) -> EpisodeSampler:
    """Return the sampler of the task `task_name` with `raw_settings`, overridden by `config.randomize`.

    Randomized settings that don't apply to the task are ignored. Raise `InputError` for an invalid condition. For
    `plugins` and `context`, see `create_task_config`.
    """
    space = ConditionSpace(dict(sorted((config.randomize or {}).items())))
    first_settings = {**raw_settings, **space.get_settings(space.first_condition)}
    first_task = create_task_config(task_name, first_settings, plugins, **context)
    # The sampler is pickled with its cell, so it must not hold the user code of other cells.
    references = [task_name, *first_task.plugins, *itertools.chain(*space.values.values())]
    task_plugins = plugins.select_referenced_resources(references)
    task_factory = functools.partial(create_task_config, task_name, sources=task_plugins, **context)
    tasks = {
        condition: _create_condition_task(task_factory, first_task, raw_settings, space, condition)
        for condition in space.list_validation_conditions()
    }
    rows = {condition: task.get_settings() for condition, task in tasks.items()}
    settings = {name: value for row in rows.values() for name, value in row.items()}
    if not space.values.keys() <= settings.keys():
        active_values = {name: values for name, values in space.values.items() if name in settings}
        active_config = config.model_copy(update={"randomize": active_values})
        return create_episode_sampler(task_name, raw_settings, active_config, plugins, **context)

    varying_names = {name for row in rows.values() for name in row if row[name] != settings[name]} | space.values.keys()
    for name in sorted(varying_names - space.values.keys()):
        if isinstance(settings[name], FrozenModel):  # Results store one asset per cell, and those in `randomize`.
            raise InputError(
                f"in randomize: the task's default {name} differs between the conditions, expected one value; "
                f"set {name}, or list its values in randomize"
            )
    settings = {name: value for name, value in settings.items() if name not in varying_names}
    explicit_names = {name for task in tasks.values() for name in task.get_explicit_settings()}
    non_default_names = {name for task in tasks.values() for name in task.get_non_default_settings()}
    return EpisodeSampler(
        config,
        _normalize_values(space, rows),
        task_factory,
        first_task,
        settings,
        {name: value for name, value in settings.items() if name in non_default_names},
        {name: value for name, value in settings.items() if name in explicit_names},
        frozenset(varying_names),
        config.episodes * sum(task.estimated_cost for task in tasks.values()) // len(tasks),
        min(task.episode_count for task in tasks.values()),
    )


def _create_condition_task(
    task_factory: TaskFactory,
    first_task: TaskConfig,
    raw_settings: Mapping[str, Any],
    space: ConditionSpace,
    condition: Condition,
) -> TaskConfig:
    """Return the task with `raw_settings` under `condition` of `space`. It must have the interface of `first_task`."""
    if condition == space.first_condition:
        return first_task
    try:
        task = task_factory({**raw_settings, **space.get_settings(condition)})
    except InputError as error:
        raise InputError(f"in randomize, with {space.format_condition(condition)}: {error}") from None
    descriptions = zip(_describe_task(task), _describe_task(first_task), strict=True)
    if not (differences := [(actual, expected) for actual, expected in descriptions if actual != expected]):
        return task
    actual, expected = differences[0]
    labels, first_labels = space.get_labels(condition), space.get_labels(space.first_condition)
    names = [name for name, index in zip(labels, condition, strict=True) if index]
    raise InputError(
        f"in randomize: {format_condition_labels({name: labels[name] for name in names})} gives {actual}, but "
        f"{format_condition_labels({name: first_labels[name] for name in names})} gives {expected}; expected the same "
        "inputs, outputs and measures in all conditions. To compare these values, list them as a grid axis"
    )


def _describe_task(task: TaskConfig) -> list[str]:
    """Return descriptions of the properties of `task` that all conditions must share, from general to specific."""
    channels = task.channels
    input_names, output_names = channels.names
    return [
        channels.describe_interface(),
        f"the inputs {', '.join(input_names)}",
        f"the outputs {', '.join(output_names)}",
        f"the measures {', '.join(task.measures)}",
        f"the channels {channels.model_dump(exclude={'input_names', 'output_names'})}",
    ]


def _normalize_values(space: ConditionSpace, rows: Mapping[Condition, Mapping[str, Any]]) -> ConditionSpace:
    """Return `space` with the validated values in `rows`, such as 0.0 for 0. Raise `InputError` for a duplicate."""
    normalized = {name: list(values) for name, values in space.values.items()}
    for condition, row in rows.items():
        for name, index in zip(normalized, condition, strict=True):
            if name in row and not isinstance(row[name], FrozenModel):  # Assets keep their names.
                normalized[name][index] = to_jsonable_python(row[name])
    for name, values in normalized.items():
        labels = list(map(get_value_label, values))
        if len(set(labels)) < len(labels):
            raise InputError(f"in randomize: {name} = {labels}: should list each value once")
    return ConditionSpace(normalized)
