"""Construction of a cell from flat settings, each of which is routed to the component that declares it."""

import functools
import itertools
from collections.abc import Collection, Mapping
from typing import Any

from brinkbot.algorithms.base import MAX_CONTROLLER_BYTES, Method
from brinkbot.algorithms.controller_factory import ControllerFactory
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.registry import CONTROLLER_TYPES
from brinkbot.controllers.start import InitialControllerSource
from brinkbot.controllers.variation.in_out import InOutMapping
from brinkbot.controllers.variation.mechanism import MechanismConfig
from brinkbot.core.config import Config, resolve_config_class
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.conditions import get_setting_value
from brinkbot.envs.episode_sampler import EpisodeConfig, EpisodeSampler, create_episode_sampler
from brinkbot.envs.registry import TASK_CONFIG_TYPES
from brinkbot.experiments.adaptation import AdaptationConfig
from brinkbot.experiments.base import CellComponents, ExperimentConfig
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.evolution import EvolutionConfig
from brinkbot.experiments.phases import compute_minimal_changes, create_phases, get_fixed_settings
from brinkbot.plugins.registry import PluginRegistry, is_plugin_reference

EXPERIMENT_TYPES: dict[str, type[ExperimentConfig]] = {"adaptation": AdaptationConfig, "evolution": EvolutionConfig}


def get_experiment_type(name: object) -> type[ExperimentConfig]:
    """Return the class for `name`, a value of the setting `kind`. Raise `InputError` for an unknown `name`."""
    experiment_type = EXPERIMENT_TYPES.get(str(name).strip().lower())
    if experiment_type is None:
        raise InputError(f"kind = {name!r}: not known; {format_suggestion(name, EXPERIMENT_TYPES)}")
    return experiment_type


def list_built_in_configs(experiment_type: type[ExperimentConfig]) -> list[type[Config]]:
    """Return every built-in configuration class that a study of `experiment_type` can use."""
    return [
        experiment_type,
        *TASK_CONFIG_TYPES,
        EpisodeConfig,
        *CONTROLLER_TYPES.values(),
        MechanismConfig,
        InOutMapping,
        *(controller_class.Mutation for controller_class in CONTROLLER_TYPES.values()),
        *experiment_type.methods.values(),
    ]


def create_cell(
    raw_settings: Mapping[str, Any], plugins: PluginRegistry, labels: Mapping[str, Any] | None = None
) -> Cell:
    """Return the cell that `raw_settings` configure. Settings that none of its components declares are ignored."""
    raw_settings = {name: value for name, value in raw_settings.items() if value is not None}
    experiment_name = raw_settings.get("kind", "adaptation")
    experiment_type = get_experiment_type(experiment_name)
    has_changes = bool(raw_settings.get("changes"))
    experiment: Any = experiment_type.from_settings(raw_settings, has_changes=has_changes)

    method_class, presets = resolve_config_class(experiment.method, experiment.methods, plugins, Method)
    method = method_class.from_settings(presets | raw_settings)

    episodes = EpisodeConfig.from_settings(raw_settings)
    create_sampler = functools.partial(
        create_episode_sampler, config=episodes, plugins=plugins, needs_connectivity=method.uses_communication
    )
    phases = create_phases(experiment, raw_settings, create_sampler)
    initial_sampler, initial_task = phases[0].sampler, phases[0].task
    if fixed_settings := get_fixed_settings(experiment, initial_sampler):  # A task can have its own default `robots`.
        experiment = experiment_type.from_settings(raw_settings | fixed_settings, has_changes=has_changes)
    randomized = {name: values for phase in phases for name, values in phase.sampler.conditions.values.items()}
    episodes = episodes.model_copy(update={"randomize": randomized or None})
    task_references = [reference for phase in phases for reference in (phase.task.name, *phase.task.plugins)]
    transfer = getattr(experiment, "transfer", None) or {}
    table_values = [*itertools.chain(*randomized.values()), *transfer.values()]
    plugins = plugins.select_referenced_resources([*raw_settings.values(), *table_values, *task_references])

    start = None if experiment.start is None else InitialControllerSource(experiment.start, plugins)
    controller_type, free_names = _create_controller_type(experiment, raw_settings, initial_task, start, plugins)
    if start and "controller" not in raw_settings:
        inferred_settings = raw_settings | {"controller": controller_type.name}
        experiment = experiment_type.from_settings(inferred_settings, has_changes=has_changes)

    default_mechanism = method.get_default_mechanism(controller_type) or (
        experiment.default_mechanism if controller_type.node_count_setting else "mutation"
    )
    mechanism = MechanismConfig.from_settings(raw_settings, default_mechanism=default_mechanism)
    variations = mechanism.create_variations(raw_settings, controller_type) if method.varies else ()

    final_sampler = [phase.sampler for phase in phases if phase.first_step <= experiment.length][-1]
    factory = ControllerFactory(controller_type, variations, start)
    has_user_code = any(map(is_plugin_reference, plugins.plugins))
    transfer_sampler = _create_transfer_sampler(final_sampler, transfer, plugins)
    components = CellComponents(final_sampler, phases, factory, method, has_user_code, transfer_sampler)
    _validate_components(experiment, components)

    configs = [experiment, initial_task, controller_type, method]
    if not all(experiment.get_evaluation_mode(phase.task).is_joint for phase in phases):
        configs.append(episodes)
    if method.varies:
        configs += [mechanism, *variations]
    settings: dict[str, Any] = {"kind": str(experiment_name).strip().lower()}
    non_default_settings: dict[str, Any] = {}
    for config in configs:
        declared, non_default = config.get_settings(), config.get_non_default_settings()
        if config is initial_task:
            # The manifest identifies a cell with robots by its `arena`, so a randomized one keeps its first value.
            first_arena = {"arena": declared["arena"]} if "arena" in randomized and initial_task.in_arena else {}
            declared, non_default = first_arena | initial_sampler.settings, initial_sampler.non_default_settings
        elif config is controller_type:
            declared = {name: value for name, value in declared.items() if name in free_names}
        _validate_shared_settings(config, declared, settings)
        settings |= {name: value for name, value in declared.items() if value is not None}
        non_default_settings |= {name: value for name, value in non_default.items() if name in declared}
    if changes := compute_minimal_changes(phases, experiment.step_name):
        settings["changes"] = non_default_settings["changes"] = changes
    labels = dict(labels or {"task": experiment.task})
    return Cell(labels, settings, non_default_settings, plugins, experiment, components)


def _create_transfer_sampler(
    sampler: EpisodeSampler, transfer: Mapping[str, Any], plugins: PluginRegistry
) -> EpisodeSampler | None:
    """Return `sampler` with the settings in `transfer`, if there are any, which must preserve the task's channels."""
    if not transfer:
        return None
    try:
        modified = sampler.with_overrides({name: get_setting_value(value) for name, value in transfer.items()}, plugins)
    except InputError as error:
        raise InputError(f"in transfer: {error}") from None
    if modified.task.channels != sampler.task.channels:
        raise InputError(f"in transfer: {', '.join(transfer)} would change the controller's inputs or outputs")
    return modified


def _create_controller_type(
    experiment: Any,
    raw_settings: Mapping[str, Any],
    task: TaskConfig,
    start: InitialControllerSource | None,
    plugins: PluginRegistry,
) -> tuple[ControllerKind, Collection[str]]:
    """Return the controller type for `raw_settings` and `task`, and the setting names that `start` doesn't fix."""
    controller_class, presets = resolve_config_class(experiment.controller, CONTROLLER_TYPES, plugins, ControllerKind)
    if start is None:
        controller_type = controller_class.from_settings(
            {**presets, **raw_settings}, name=experiment.controller, channels=task.channels, sources=plugins
        )
        return controller_type, controller_class.get_setting_names()
    controller_type, free_names = start.resolve_type(raw_settings, task.channels)
    if "controller" in raw_settings and type(controller_type) is not controller_class:
        raise InputError(
            f"start = {start.name!r}: needs controller = {controller_type.name!r}, not {experiment.controller!r}"
        )
    return controller_type, free_names


def _validate_components(experiment: ExperimentConfig, components: CellComponents) -> None:
    """Raise `InputError` if `components` are incompatible, or if their controllers exceed the memory limit."""
    controller_type = components.controller_factory.controller_type
    sample = components.controller_factory.create(0, 0, [0])
    controller_type.create_policy(sample, 1)  # Resolves the user code that the controllers need
    for variation in components.controller_factory.variations:
        variation.validate_compatibility(sample)
    experiment.validate_components(components)
    controller_count = experiment.count_stored_controllers(components)
    byte_count = controller_count * controller_type.get_max_bytes(sample)
    if byte_count > MAX_CONTROLLER_BYTES:
        raise InputError(
            f"{controller_count:,} such controllers take {byte_count / 1e6:,.0f} MB, expected at most "
            f"{MAX_CONTROLLER_BYTES / 1e6:.0f} MB"
        )


def _validate_shared_settings(config: Config, declared: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    """Raise `InputError` if any of `config`'s settings `declared` has a different value in `others`."""
    for name in declared.keys() & others.keys():
        if declared[name] != others[name]:
            raise InputError(
                f"{name!r} is a setting of {type(config).__name__} and of another component, with the values "
                f"{declared[name]!r} and {others[name]!r}; rename yours"
            )
