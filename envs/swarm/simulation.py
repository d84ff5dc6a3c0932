"""The simulation of a batch of arenas: its state, and the phases of a reset and of a step."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brinkbot._simd.vectors import allocate_aligned
from brinkbot.core.errors import InputError
from brinkbot.core.rng import create_rng_states, derive_seed
from brinkbot.envs.swarm import observations, task_phases
from brinkbot.envs.swarm.config import ACTION_MODES, SwarmConfig
from brinkbot.envs.swarm.extra_channels import create_input_phase, create_output_phase
from brinkbot.envs.swarm.observations import InputSource
from brinkbot.envs.swarm.robot_interface import RobotInterface
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.envs.swarm.step import SKIPPED_PHASE, PhaseBinder, PhaseCalls, SwarmEpisodeBatch, copy_bytes
from brinkbot.envs.task_state import TaskState
from brinkbot.robots.actuators import create_motors, drive_wheels
from brinkbot.robots.arena.object_placement import place_objects
from brinkbot.robots.arena.placement import sample_layouts
from brinkbot.robots.arena.regions import MAX_PENETRATION
from brinkbot.robots.collision.sweep_and_prune import SweepAndPrune
from brinkbot.robots.objects import create_objects
from brinkbot.robots.phases import Phase
from brinkbot.robots.physics.base import PhysicsEngine, PhysicsSetup
from brinkbot.robots.physics.bullet.physics import BulletPhysics
from brinkbot.robots.physics.objects import list_object_phases, select_cylinders
from brinkbot.robots.physics.planar.physics import PlanarPhysics
from brinkbot.robots.sensors.base import SensorSetup
from brinkbot.robots.sensors.faults import create_fault_phase
from brinkbot.robots.sensors.range_and_bearing import create_range_and_bearing
from brinkbot.robots.state import set_poses

_PHYSICS_ENGINES: dict[str, Callable[[PhysicsSetup], PhysicsEngine]] = {
    "planar": PlanarPhysics,
    "pybullet": BulletPhysics,
}
_MAX_LAYOUTS = 500  # Of scattered cylinders, around robots whose poses are given
_SCRATCH_CLASSES = (SweepAndPrune,)  # Their arrays are excluded from checkpoints.
_BOUND_ATTRIBUTES = ("phases", "binder", "calls", "_episode_batch")  # Cached properties with views or addresses


class Schedule[Phases](NamedTuple):
    """The phases of a simulation, in order."""

    reset: Phases  # Starts an epoch at the robots' current poses, and writes the first observations
    step: Phases  # Applies the actions, and writes the next observations
    measure: Phases


class SwarmSimulation:
    """`arena_count` independent arenas with `settings`. More than one requires planar physics and a fixed task.

    The observations and actions match a study's controller, unless `sources` overrides the observations or
    `action_mode` the actions. With `is_concurrent`, the phases may run on several chunks at the same time.
    """

    def __init__(
        self,
        settings: SwarmConfig,
        arena_count: int = 1,
        *,
        sources: Sequence[InputSource] | None = None,
        action_mode: int | None = None,
        is_concurrent: bool = False,
    ) -> None:
        task, shape = settings.create_task(settings.robots), (arena_count, settings.robots)
        self.settings = settings
        interface = self.interface
        self.layout = interface.compute_input_layout(sources)
        self.channel_count = observations.count_channels(self.layout)
        self.task_state = _create_task_state(task, settings)
        self.task_seed: int | None = None  # The episode seed that a random task was created for
        self._action_mode = ACTION_MODES[settings.action] if action_mode is None else action_mode
        self._is_concurrent = is_concurrent
        used_names = [*interface.active_sensors, *(source.name for source in self.layout)]
        self._sensor_names = [name for name in interface.sensor_types if name in used_names]
        robots = interface.create_robots(*shape)
        self.state = SwarmState(
            robots,
            sensed_robots=interface.create_robots(*shape) if any(settings.fault_counts) else robots,
            actions=np.zeros((*shape, interface.actuator_count + len(interface.extra_output_names))),
            observations=allocate_aligned((*shape, self.channel_count + observations.VECTOR_WIDTH), np.float32),
            measures=np.zeros((*shape, len(settings.measures))),
            step_counts=np.zeros(arena_count, np.int64),
            task_memory=np.repeat(self.task_state.initial[None], arena_count, axis=0),
            object_count=settings.arena.object_count,
        )

    @functools.cached_property
    def interface(self) -> RobotInterface:
        return self.settings.create_interface()

    @functools.cached_property
    def physics(self) -> PhysicsEngine:
        return _PHYSICS_ENGINES[self.settings.physics](self._create_physics_setup())

    def _create_physics_setup(self) -> PhysicsSetup:
        settings = self.settings
        return PhysicsSetup(
            settings.robot_model,
            settings.arena,
            self.state.robots,
            casts_proximity_rays="proximity" in self._sensor_names,
            lamps=settings.arena.to_lamp_array()[: None if "light" in self._sensor_names else 0],
            is_concurrent=self._is_concurrent,
        )

    @functools.cached_property
    def phases(self) -> Schedule[list[Phase]]:
        settings, state, physics = self.settings, self.state, self.physics
        context = self._create_task_context()

        def list_task_phases(function: Callable[..., None], *called_methods: str) -> list[Phase]:
            is_needed = not called_methods or any(hasattr(context.task, name) for name in called_methods)
            return [Phase(function, context, is_per_arena=True)] if is_needed else []

        motors = create_motors(state.robots, settings.speed, settings.robot_model.max_speed, settings.wheel_noise)
        cylinders = select_cylinders(state.objects)
        reset_objects, update_objects = list_object_phases(self._create_physics_setup(), state.objects)
        ring_derived = [name for name in self._sensor_names if self.interface.is_derived_from_ring(name)]
        sense = [
            *physics.list_ray_phases(),
            *update_objects,
            *(
                phase
                for name in self._sensor_names
                if name not in ring_derived
                for phase in self._list_sensor_phases(name)
            ),
            *list_task_phases(task_phases.hear_packets, "hear"),
        ]
        observe = [
            *self._list_fault_phases(),
            *(phase for name in ring_derived for phase in self._list_sensor_phases(name)),
            *list_task_phases(task_phases.observe_task_inputs, "observe", "update_inputs"),
            *([create_input_phase(state, real_inputs)] if (real_inputs := settings.definition.real_inputs) else []),
            observations.create_encoding_phase(self.layout, settings.threshold, state),
        ]
        return Schedule(
            reset=[
                *reset_objects,
                *list_task_phases(task_phases.begin_epoch),
                *physics.list_reset_phases(),
                *sense,
                *observe,
            ],
            step=[
                *self._list_output_phases(),
                *list_task_phases(task_phases.apply_actions),
                Phase(drive_wheels, motors),
                *physics.list_motion_phases(cylinders),
                *sense,
                *list_task_phases(task_phases.accumulate_scores),
                *observe,
            ],
            measure=list_task_phases(task_phases.write_measures),
        )

    @functools.cached_property
    def binder(self) -> PhaseBinder:
        return PhaseBinder(has_compiled_caller=self.settings.physics == "planar")

    @functools.cached_property
    def calls(self) -> Schedule[PhaseCalls]:
        return Schedule(*map(self.binder.bind_phases, self.phases))

    @functools.cached_property
    def _episode_batch(self) -> SwarmEpisodeBatch:
        state = self.state
        initial_arrays = np.empty_like(state.robots), np.empty_like(state.task_memory)
        return SwarmEpisodeBatch(*self.calls, self.settings.steps, state, *initial_arrays)

    def create_episode_batch(self) -> SwarmEpisodeBatch:
        """Return the epochs that start from the current state. This invalidates earlier batches."""
        batch = self._episode_batch
        copy_bytes(self.state.robots, batch.initial_robots)
        batch.initial_task_memory[:] = self.state.task_memory
        return batch

    def select_inputs(self, used_inputs: int) -> None:
        """Make the compiled step skip the sensors that only the inputs outside the bitmask `used_inputs` need."""
        unread_sensors = self.interface.find_unread_sensors(self.layout, used_inputs)
        phases = [SKIPPED_PHASE if phase.sensor in unread_sensors else phase for phase in self.phases.step]
        self.calls.step[:] = self.binder.bind_phases(phases)

    def create_sensor_setup(self, name: str, arenas: slice = np.s_[:]) -> SensorSetup:
        """Return the arguments of the sensor type `name` for `arenas` of this simulation."""
        settings = self.settings
        names = list(self.interface.sensor_types)
        first_reading = sum(map(self.interface.count_readings, names[: names.index(name)]))
        return SensorSetup(
            settings.effective_model,
            settings.arena,
            self.state.robots[arenas],
            settings.threshold,
            first_reading,
            self._is_concurrent,
            self.state.objects[arenas],
            settings.sight_range or math.inf,
            settings.object_range,
            self.state.sensed_robots[arenas],
        )

    def _list_sensor_phases(self, name: str) -> list[Phase]:
        phases = self.interface.sensor_types[name].list_phases(self.create_sensor_setup(name))
        return [phase._replace(sensor=name) for phase in phases]

    def _list_output_phases(self) -> list[Phase]:
        if not self.interface.extra_output_names:
            return []
        first_field = (*self.settings.definition.real_outputs, "signals")[0]
        return [create_output_phase(self.state, first_field, self.interface.actuator_count, self._action_mode)]

    def _list_fault_phases(self) -> list[Phase]:
        settings, state = self.settings, self.state
        if state.sensed_robots is state.robots:
            return []
        faults = settings.robot_model, self._sensor_names, settings.fault_counts, settings.threshold
        return [create_fault_phase(*faults, state.robots, state.sensed_robots)]

    def _create_task_context(self) -> task_phases.TaskContext:
        state, task = self.state, self.task_state.bind_task()
        range_and_bearing = None
        if hasattr(task, "hear"):
            range_and_bearing = create_range_and_bearing(self.create_sensor_setup("neighbors"))
        return task_phases.TaskContext(
            task,
            self.task_state.buffer,
            state,
            self.interface.create_robots(1, 1)[0],
            np.zeros(state.robots.shape),
            range_and_bearing,
            self.settings.steps,
            self._action_mode,
            self.settings.dead_wheels,
            self.settings.slow_wheels,
            has_sensor_faults=state.sensed_robots is not state.robots,
            task_bit_count=getattr(task, "sensors", 0),
            actuator_count=self.interface.actuator_count,
        )

    def reset_episodes(self, seeds: Sequence[int], first_arena: int = 0, poses: np.ndarray | None = None) -> None:
        """Reset the tasks, and derive the layouts, noise and faults from `seeds`, one per arena from `first_arena`.

        If `poses[arena, robot]` is given, the robots start there.
        """
        settings, arenas = self.settings, slice(first_arena, first_arena + len(seeds))
        robots = self.state.robots[arenas]
        self.reset_tasks(seeds, first_arena)
        set_noise_seeds(robots, seeds)
        set_fault_seeds(robots, seeds)
        objects = self.state.objects[arenas]
        if poses is None:
            rng_states = _derive_rng_states(seeds, "pose", settings.robots)
            poses = sample_layouts(settings.robot_model, settings.arena, seeds, objects, rng_states)
        else:
            _place_objects_around_poses(settings, seeds, poses, objects)
        set_poses(robots, poses)

    def reset_tasks(self, seeds: Sequence[int], first_arena: int = 0) -> None:
        """Reset the task state for the episodes `seeds`, one per arena from `first_arena`.

        The objects then have to be placed.
        """
        if self.settings.has_random_task and seeds[0] != self.task_seed:
            self._replace_task(seeds[0])
        self.state.task_memory[first_arena : first_arena + len(seeds)] = self.task_state.initial

    def _replace_task(self, seed: int) -> None:
        """Create the random task anew for the episode with `seed`."""
        task, previous = self.settings.create_task(self.settings.robots, derive_seed(seed, "task")), self.task_state
        for name in ("sensors", "actuators"):
            value, expected = getattr(task, name, None), getattr(previous.bind_task(), name, None)
            if value != expected:
                raise InputError(
                    f"the result of `make` in {self.settings.name}: `{name}` should be the same for every seed; "
                    f"got {value}, expected {expected}"
                )
        self.task_state = _create_task_state(task, self.settings)
        self.task_seed = seed
        task_memory = np.repeat(self.task_state.initial[None], len(self.state.robots), axis=0)
        self.state = self.state._replace(task_memory=task_memory)
        self._discard_attributes(*_BOUND_ATTRIBUTES)

    def release_physics(self) -> None:
        """Discard the physics engine, which has no state between epochs and is recreated on demand."""
        self._discard_attributes("physics", *_BOUND_ATTRIBUTES)

    def _discard_attributes(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("interface", *_BOUND_ATTRIBUTES)}


def _create_task_state(task: Any, settings: SwarmConfig) -> TaskState:
    """Return the state of `task` and of the arena's objects, which replace the task's field `objects` if it is None."""
    objects = create_objects(settings.arena, 1)[0]
    if getattr(task, "objects", ()) is None:
        task = task._replace(objects=objects)
    return TaskState(task, _SCRATCH_CLASSES, shared=objects)


def _place_objects_around_poses(
    settings: SwarmConfig, seeds: Sequence[int], poses: np.ndarray, objects: np.ndarray
) -> None:
    """Place `objects[arena]` for `seeds[arena]`, in a layout whose cylinders are clear of robots at `poses[arena]`."""
    place_objects(settings.arena, seeds, objects)
    for arena, cylinders in enumerate(select_cylinders(objects) if settings.arena.movable_cylinders else ()):
        for layout in range(_MAX_LAYOUTS):
            dx, dy = poses[arena, :, :1] - cylinders["x"], poses[arena, :, 1:2] - cylinders["y"]
            gaps = np.sqrt(dx * dx + dy * dy) - cylinders["radius"] - settings.robot_model.radius
            if gaps.min() > -MAX_PENETRATION:
                break
            place_objects(settings.arena, [derive_seed(seeds[arena], "layout", layout)], objects[arena : arena + 1])
        else:
            pose = poses[arena, gaps.min(axis=1).argmin()].tolist()
            raise InputError(f"poses: a robot at {pose} overlaps a movable cylinder; expected a free position")


def set_noise_seeds(robots: np.ndarray, seeds: Sequence[int]) -> None:
    """Seed the noise streams of `robots[arena, robot]` from `seeds[arena]`."""
    robots["rng_state"] = _derive_rng_states(seeds, "noise", robots.shape[1]).reshape(*robots.shape, 1)


def set_fault_seeds(robots: np.ndarray, seeds: Sequence[int]) -> None:
    """Derive the seeds that select the faulty sensors and wheels of `robots[arena, robot]` from `seeds[arena]`."""
    robots["fault_seed"] = _derive_rng_states(seeds, "flaw", robots.shape[1]).reshape(robots.shape)


def _derive_rng_states(seeds: Sequence[int], label: str, robot_count: int) -> np.ndarray:
    """Return `robot_count` RNG states for each of `seeds`. `label` is hashed, so renaming a label changes results."""
    return np.array([create_rng_states(seed, label, range(robot_count)) for seed in seeds])
