"""Scheduled changes of task settings, which divide a run into phases."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import create_model

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.validation import require_integer, validate_model
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.episode_sampler import EpisodeSampler
from brinkbot.envs.registry import TaskName

MAX_CHANGES = 1000
MAX_RANDOMIZED_VALUES = 2000  # Summed over the phases, each of which validates every value
# Task settings that format 2 lacks. Cell keys include the changes, so a change that only activates one must omit it.
_ADDED_SETTINGS = ("robot_model", "light_noise", "signal_outputs", "dead_wheels")


class TaskPhase(NamedTuple):
    """A range of epochs or generations with one task configuration. It lasts until the next phase starts."""

    first_step: int  # The first epoch or generation
    sampler: EpisodeSampler

    @property
    def task(self) -> TaskConfig:
        """The task, with the first value of each randomized setting."""
        return self.sampler.task

    def get_settings(self) -> dict[str, Any]:
        """Return the task's name under the key "task", and its active settings that are equal in all conditions."""
        return {"task": self.task.name} | self.sampler.settings


def create_phases(
    experiment: Any, raw_settings: Mapping[str, Any], create_sampler: Callable[..., EpisodeSampler]
) -> list[TaskPhase]:
    """Return the initial phase of `experiment`, then a phase for each step in `raw_settings["changes"]`."""
    step_name = experiment.step_name
    changes = raw_settings.get("changes", [])
    if len(changes) > MAX_CHANGES:
        raise InputError(f"changes: has {len(changes):,} entries, expected at most {MAX_CHANGES:,}")
    randomized = raw_settings.get("randomize", {})
    max_value_count = MAX_RANDOMIZED_VALUES // (1 + len(changes))
    if (value_count := sum(map(len, randomized.values()))) > max_value_count:
        reason = f" with {len(changes):,} changes" if changes else ""
        raise InputError(f"randomize: lists {value_count:,} values, expected at most {max_value_count:,}{reason}")
    initial_sampler = create_sampler(experiment.task, raw_settings)
    try:
        headers = [vars(validate_model(_create_change_header_model(step_name), change)) for change in changes]
    except InputError as error:
        raise InputError(f"in changes: {error}") from None

    phases = [TaskPhase(0, initial_sampler)]
    raw_settings = {**raw_settings, **get_fixed_settings(experiment, initial_sampler)}  # Over later tasks' defaults
    for header, change in sorted(zip(headers, changes, strict=True), key=lambda pair: pair[0][step_name]):
        step = header[step_name]
        try:
            if fixed_names := [name for name in experiment.fixed_settings if name in change]:
                raise InputError(
                    f"{fixed_names[0]!r} isn't a setting that can change between {step_name}s, since the robots "
                    "persist; set it for the whole study, or list its values there as an axis"
                )
            if randomized_names := [name for name in randomized if name in change]:
                raise InputError(f"{randomized_names[0]!r} is in randomize, so it can't also change")
            raw_settings = {name: value for name, value in {**raw_settings, **change}.items() if value is not None}
            sampler = create_sampler(header["task"] or phases[-1].task.name, raw_settings)
            changed_names = change.keys() - {step_name, "task"}
            _validate_change(sampler, initial_sampler.task, changed_names, experiment.fixed_settings)
        except InputError as error:
            raise InputError(f"in the change at {step_name} {step}: {error}") from None
        phases = [*(phase for phase in phases if phase.first_step < step), TaskPhase(step, sampler)]
    return phases


def get_fixed_settings(experiment: Any, initial_sampler: EpisodeSampler) -> dict[str, Any]:
    """Return the `fixed_settings` of `experiment` by name, as `initial_sampler` has them if its task has an arena."""
    settings = experiment.get_settings() | (initial_sampler.settings if initial_sampler.task.in_arena else {})
    return {name: settings[name] for name in experiment.fixed_settings if name in settings}


def compute_minimal_changes(phases: list[TaskPhase], step_name: str) -> list[dict[str, Any]]:
    """Return a dict for each of `phases[1:]`: its first step under the key `step_name`, and its changed settings."""
    settings = [phase.get_settings() for phase in phases]
    omitted_names = {
        name
        for name in _ADDED_SETTINGS
        if len({row[name] for row in settings if name in row}) == 1
        and not any(name in phase.sampler.non_default_settings for phase in phases)
    }
    settings = [{name: value for name, value in row.items() if name not in omitted_names} for row in settings]
    return [
        {step_name: phase.first_step}
        | {name: value for name, value in new.items() if name not in old or old[name] != value}
        for phase, old, new in zip(phases[1:], settings, settings[1:], strict=False)
    ]


@functools.cache
def _create_change_header_model(step_name: str) -> Any:
    """Return a pydantic model of the keys of a change that aren't task settings: `step_name` and `task`."""
    fields: dict[str, Any] = {
        step_name: (Annotated[int, require_integer(1, 10**9)], ...),
        "task": (TaskName | None, None),
    }
    return create_model("Change", **fields)


def _validate_change(
    sampler: EpisodeSampler, initial_task: TaskConfig, changed_names: Collection[str], fixed_names: Collection[str]
) -> None:
    """Raise `InputError` unless all `changed_names` may change, and `sampler` keeps `initial_task`'s channels."""
    task = sampler.task
    valid_names = [name for name in ("task", *sampler.settings) if name not in fixed_names]
    if invalid_names := set(changed_names) - set(valid_names):
        name = min(invalid_names)
        raise InputError(
            f"{name!r} isn't a setting of {task.name} that can change; {format_suggestion(name, valid_names)}"
        )
    actual, expected = task.channels.describe_interface(), initial_task.channels.describe_interface()
    if actual != expected:
        raise InputError(f"the task would have {actual}, but the controllers have {expected}")
