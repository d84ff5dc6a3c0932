"""The backend of the Gymnasium, vector and PettingZoo environments: spaces, and resets and steps for all robots."""

import difflib
import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import gymnasium as gym
import numpy as np

from brinkbot._cuda.device import Device
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.rng import derive_seed
from brinkbot.core.validation import require_choice, validate_model
from brinkbot.envs.base import resolve_task
from brinkbot.envs.rendering.camera import Camera
from brinkbot.envs.rendering.window import Window
from brinkbot.envs.swarm import task_phases
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.envs.swarm.cuda import validate_device_settings
from brinkbot.envs.swarm.env_stepper import POSE_COLUMNS, DeviceEnvStepper, EnvStepper
from brinkbot.envs.swarm.observations import TASK_BITS, InputLayout, InputSource
from brinkbot.envs.swarm.simulation import SwarmSimulation, set_noise_seeds
from brinkbot.envs.swarm.task_validation import validate_defaults
from brinkbot.envs.swarm.tasks import SWARM_TASKS, FootbotTask, TaskOptions
from brinkbot.envs.task_state import map_arrays
from brinkbot.plugins.registry import PluginRegistry, is_plugin_reference, split_joined_names
from brinkbot.robots.arena.placement import validate_poses
from brinkbot.robots.model import CONTROL_TIMESTEP
from brinkbot.robots.physics.bullet.client import has_display

METADATA = {"render_modes": ["human", "rgb_array"], "render_fps": round(1 / CONTROL_TIMESTEP)}
_RESET_OPTIONS = ("poses", "keep_poses")
_MAX_BYTES = 4 * 10**9


class SwarmEnvSettings(SwarmConfig):
    """The settings of a foot-bot environment."""

    physics: Annotated[str, *SwarmConfig.model_fields["physics"].metadata] = "pybullet"
    flat: bool = False  # Whether the spaces match the inputs and outputs of a study's controller
    render_mode: Annotated[str, require_choice(("human", "rgb_array"))] | None = None


class SwarmEnvBackend:
    """The state of `num_envs` envs with `raw_settings`. Arrays have shape [env, robot, ...].

    `fallbacks` are the values of the settings that neither `raw_settings` nor the task's defaults have.
    """

    def __init__(
        self, raw_settings: Mapping[str, Any], num_envs: int = 1, device: Device | None = None, **fallbacks: Any
    ) -> None:
        raw_settings = {name: value for name, value in raw_settings.items() if value is not None}
        if "definition" not in raw_settings:
            raw_settings |= resolve_task(raw_settings.pop("task", None), SWARM_TASKS, FootbotTask, raw_settings)
        defaults = validate_defaults(raw_settings["name"], raw_settings["definition"], SwarmConfig.get_setting_names())
        raw_settings = fallbacks | defaults | raw_settings
        _load_user_sensors(raw_settings)
        _validate_setting_names(raw_settings)
        self.settings = settings = validate_model(SwarmEnvSettings, raw_settings)
        self._device = device
        if device:
            validate_device_settings(settings)
        has_dict_observations = settings.observation == "raw" and not settings.flat
        has_direct_actions = settings.action == "continuous" and not settings.flat
        create_simulation = functools.partial(
            SwarmSimulation,
            settings,
            sources=_list_dict_input_sources(settings) if has_dict_observations else None,
            action_mode=task_phases.DIRECT if has_direct_actions else None,
            is_concurrent=bool(device),
        )
        if num_envs > 1:
            _validate_memory(create_simulation, num_envs)
        self._simulation = simulation = create_simulation(num_envs)
        self.world = SimulatedArena(simulation)
        self.step_count: int | None = None  # `None` until the first reset
        self._seeds: list[int] = []
        self._renderer: Camera | Window | None = None
        self._stepper: EnvStepper | None = None
        self._batch_shape = simulation.state.robots.shape
        self._actuator_count = simulation.state.actions.shape[2]
        self._has_binary_actions = settings.action == "binary"
        self._min_action = 0 if self._has_binary_actions or has_direct_actions else -1
        self._observation_dtype = np.float32 if any(source.is_raw for source in simulation.layout) else np.int8
        self._observation_slices = _get_observation_slices(simulation.layout) if has_dict_observations else {}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the renderer and the function pointers, which a copy recreates on demand."""
        if self._device:
            raise InputError("device = 'cuda': an env whose state is on the GPU can't be copied or pickled")
        return vars(self) | {"_renderer": None, "_stepper": None}

    def create_observation_space(self, *shape: int) -> gym.Space:
        """Return the observation space of one robot, or of an array of robots with this `shape`."""
        groups = self._simulation.layout.values()
        bounds = np.array([(group.min_value, group.max_value) for group in groups for _ in group.channels])
        if not self._observation_slices:
            return _create_space(shape, bounds, is_binary=self._observation_dtype == np.int8)
        return gym.spaces.Dict(
            {
                key: _create_space(shape, bounds[channels], is_binary=key == "bits")
                for key, channels in self._observation_slices.items()
            }
        )

    def create_action_space(self, *shape: int) -> gym.Space:
        """Return the action space of one robot, or of an array of robots with this `shape`."""
        return _create_space(shape, np.full((self._actuator_count, 2), (self._min_action, 1)), self._has_binary_actions)

    @property
    def is_truncated(self) -> bool:
        return self.step_count is not None and self.step_count >= self.settings.steps

    def reset(self, seeds: list[int] | None, options: Mapping[str, Any] | None) -> tuple[Any, np.ndarray]:
        """Start an epoch with the reset `options`, and return the observations and info rows.

        `seeds` has one seed per environment. If `seeds` is `None`, new seeds are derived from the previous seeds.
        """
        robots, settings = self._simulation.state.robots, self.settings
        options = options or {}
        _validate_option_names(options)
        poses = options.get("poses")
        if poses is not None:
            if options.get("keep_poses"):
                raise InputError("options: got both poses and keep_poses, expected at most one")
            poses = validate_poses(poses, settings.robot_model, settings.arena, *self._batch_shape)
        keep_poses = bool(options.get("keep_poses")) and self.step_count is not None
        if keep_poses:
            self._get_stepper().synchronize_state()
        if seeds is not None or not keep_poses:
            self._seeds = seeds or [derive_seed(seed, "next") for seed in self._seeds] or _sample_seeds(len(robots))
            if keep_poses:
                set_noise_seeds(robots, self._seeds)
            elif poses is None:
                self._simulation.reset_episodes(self._seeds)
            else:
                self._simulation.reset_episodes(self._seeds, poses=poses)
        result = self._run_phases(is_reset=True, is_last_step=False)
        self.step_count = 0
        if self.settings.render_mode == "human":
            self.render()
        return result

    def step(self, actions: Any, leading_shape: tuple[int, ...], name: str = "actions") -> tuple[Any, np.ndarray]:
        """Apply `actions` [*leading_shape, actuator], called `name` in errors. Return observations and info rows."""
        if self.step_count is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        shape = *leading_shape, self._actuator_count
        self._get_stepper().set_actions(actions, name, shape, self._has_binary_actions, self._min_action)
        is_last_step = self.step_count + 1 == self.settings.steps
        result = self._run_phases(is_reset=False, is_last_step=is_last_step)
        self.step_count += 1
        if self.settings.render_mode == "human":
            self._get_renderer().show(self.world)
        return result

    def create_info(self, info_rows: np.ndarray) -> dict[str, Any]:
        """Return the `info` dict for `info_rows[..., column]`. A single row gives Python floats."""
        if info_rows.ndim == 1:
            columns = info_rows.tolist()
        else:
            columns = list(info_rows.transpose(-1, *range(info_rows.ndim - 1)))
        info = {"movement": columns[0], "bonus": columns[1], "score": columns[2], "pose": info_rows[..., POSE_COLUMNS]}
        if len(columns) > POSE_COLUMNS.stop:
            info.update(zip(self.settings.measures, columns[POSE_COLUMNS.stop :], strict=True))
        return info

    def render(self, env_index: int = 0) -> np.ndarray | None:
        """Render environment `env_index`. Only `step` reports a missing display, since env checkers try every mode."""
        if self.step_count is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        if self.settings.render_mode is None or (self.settings.render_mode == "human" and not has_display()):
            return None
        if env_index == 0:
            self._get_stepper().synchronize_state()
        self.world.index = env_index  # The renderer keeps its scene for as long as the world is the same object.
        return self._get_renderer().show(self.world)

    def close(self) -> None:
        """Release the renderer and the physics engine. Both are recreated on demand after the next `reset`."""
        if self._renderer:
            self._renderer.close()
        self._simulation.release_physics()
        self._renderer = self._stepper = None
        self.step_count = None

    def _get_renderer(self) -> Camera | Window:
        if self._renderer is None:
            self._renderer = Window() if self.settings.render_mode == "human" else Camera()
        return self._renderer

    def _get_stepper(self) -> EnvStepper:
        simulation, dtype = self._simulation, self._observation_dtype
        if self._stepper is None or self._stepper.state is not simulation.state:  # A random task replaces the state.
            device = self._device
            self._stepper = DeviceEnvStepper(simulation, dtype, device) if device else EnvStepper(simulation, dtype)
        return self._stepper

    def _run_phases(self, *, is_reset: bool, is_last_step: bool) -> tuple[Any, np.ndarray]:
        observations, info_rows = self._get_stepper().run_tick(is_reset=is_reset, is_last_step=is_last_step)
        if not self._observation_slices:
            return observations, info_rows
        arrays = {key: observations[..., channels] for key, channels in self._observation_slices.items()}
        return arrays | {"bits": arrays["bits"].astype(np.int8)}, info_rows


def select_observations(observations: Any, index: Any) -> Any:
    """Return `observations[index]`, applying `index` to each array of a dict observation."""
    if isinstance(observations, dict):
        return {key: values[index] for key, values in observations.items()}
    return observations[index]


def _validate_memory(create_simulation: Callable[[int], SwarmSimulation], num_envs: int) -> None:
    """Raise `InputError` if the result of `create_simulation` for `num_envs` arenas would exceed `_MAX_BYTES`."""

    def count_bytes(arena_count: int) -> int:
        arrays: dict[int, np.ndarray] = {}
        contexts = tuple(phase.context for phase in create_simulation(arena_count).phases.step)
        map_arrays(contexts, lambda _, array: arrays.setdefault(array.ctypes.data, array))
        return sum(array.nbytes for array in arrays.values())

    max_envs = _MAX_BYTES // (count_bytes(2) - count_bytes(1))
    if num_envs > max_envs:
        raise InputError(f"num_envs = {num_envs}: at most {max_envs:,} of this size fit in {_MAX_BYTES // 10**9} GB")


def _list_dict_input_sources(settings: SwarmConfig) -> list[InputSource]:
    """Return the input sources of a dict observation: all bits, the raw sensors and all rings, and the real inputs."""
    interface = settings.create_interface()
    raw_names = [
        name
        for name, sensor_type in interface.sensor_types.items()
        if name in interface.input_sensors or (sensor_type.is_ring and interface.count_readings(name))
    ]
    return [
        *(InputSource(name, is_raw=False) for name in interface.input_sensors),
        TASK_BITS,
        *(InputSource(name, is_raw=True) for name in raw_names),
        *interface.task_input_sources,
    ]


def _get_observation_slices(layout: InputLayout) -> dict[str, slice]:
    """Return the channels of `layout` for each key of a dict observation."""
    slices = {"bits": slice(layout[TASK_BITS].channels.stop)}
    for source in sorted(layout):
        if source.is_raw:
            slices[source.name] = slice(layout[source].channels.start, layout[source].channels.stop)
    return slices


def _create_space(leading_shape: tuple[int, ...], bounds: np.ndarray, is_binary: bool) -> gym.Space:
    """Return a space of vectors with `bounds` [element, lower or upper], in an array of `leading_shape`."""
    shape = *leading_shape, len(bounds)
    if is_binary:
        return gym.spaces.MultiBinary(shape if leading_shape else len(bounds))
    low, high = (np.broadcast_to(bound, shape) for bound in bounds.T.astype(np.float32))
    return gym.spaces.Box(low, high)


def _load_user_sensors(raw_settings: dict[str, Any]) -> None:
    """Add to the `plugins` of `raw_settings` the user code that its `sensors` references."""
    registry, loaded_plugins = PluginRegistry(), raw_settings.get("plugins", {})
    if "sensors" in raw_settings and not isinstance(raw_settings["sensors"], str):
        raw_settings["sensors"] = registry.load_plugins(raw_settings["sensors"])
    for name in split_joined_names(raw_settings.get("sensors", "")):
        if is_plugin_reference(name) and name not in loaded_plugins:
            loaded_plugins = {**loaded_plugins, name: registry[registry.load_plugins(name)]}
    raw_settings["plugins"] = loaded_plugins


def _sample_seeds(count: int) -> list[int]:
    return np.random.default_rng().integers(2**63, size=count).tolist()


def _validate_setting_names(raw_settings: Mapping[str, Any]) -> None:
    """Reject unknown names in `raw_settings`, and suggest only settings that apply to the task in its `definition`."""
    inactive_options = set(TaskOptions.get_setting_names()) - set(raw_settings["definition"].options)
    choices = [name for name in SwarmEnvSettings.get_setting_names() if name not in inactive_options]
    choices += raw_settings["parameters"].get_setting_names() if "parameters" in raw_settings else []
    for name in raw_settings:
        if name not in SwarmEnvSettings.model_fields:
            raise InputError(f"{name!r} is not a setting; {format_suggestion(name, choices)}")


def _validate_option_names(options: Mapping[str, Any]) -> None:
    """Reject misspelt names in `options`. Other names are ignored, since wrappers and checkers add options."""
    for name in options.keys() - set(_RESET_OPTIONS):
        if close_matches := difflib.get_close_matches(str(name), _RESET_OPTIONS, n=1):
            raise InputError(f"options: {name!r} is not an option; did you mean {close_matches[0]!r}?")
