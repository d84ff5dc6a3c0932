"""One arena of a simulation: its epochs, and the state that persists between them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit
from brinkbot.core.errors import InputError
from brinkbot.envs.base import PersistentTaskState
from brinkbot.envs.swarm.simulation import SwarmSimulation, set_fault_seeds
from brinkbot.envs.swarm.step import SwarmEpisodeBatch
from brinkbot.robots.arena.model import MAX_COORDINATE
from brinkbot.robots.arena.object_placement import place_objects
from brinkbot.robots.arena.placement import find_invalid_poses, resample_poses
from brinkbot.robots.objects import OBJECT
from brinkbot.robots.phases import Chunk
from brinkbot.robots.sensors.range_and_bearing import (
    RangeAndBearing,
    create_range_and_bearing,
    deliver_packets,
    update_grids,
)
from brinkbot.robots.state import STATE_FIELD_NAMES, get_poses, set_poses

_LAYOUT_KEYS = ("boxes", "cylinders", "movable_cylinders", "items")  # Objects persist while these are unchanged.


class SimulatedArena(PersistentTaskState):
    """A view of the arena at `index` of `simulation`. It implements `SharedWorld`, and is an environment's `world`."""

    def __init__(self, simulation: SwarmSimulation, index: int = 0) -> None:
        self.simulation = simulation
        self.index = index
        self.settings = simulation.settings
        self._has_epoch_state = False  # Whether the arena holds the state from which the next epoch continues

    @property
    def robots(self) -> np.ndarray:
        return self.simulation.state.robots[self.index]

    @property
    def objects(self) -> np.ndarray:
        """The records of the movable cylinders, and then of the items."""
        return self.simulation.state.objects[self.index]

    @property
    def observations(self) -> np.ndarray:
        """The current observations, with shape [robot, channel]."""
        return self.simulation.state.observations[self.index, :, : self.simulation.channel_count]

    @property
    def task(self) -> Any:
        """The task, whose writeable arrays are views of this arena's state."""
        return self.simulation.task_state.bind_task(self._task_memory)

    @property
    def _task_memory(self) -> np.ndarray:
        return self.simulation.state.task_memory[self.index]

    def reset_episode(self, seed: int) -> None:
        """Reset the task, and derive the objects' positions and the robots' poses, noise and faults from `seed`."""
        self.simulation.reset_episodes([seed], self.index)

    def create_episode_batch(self, seed: int) -> SwarmEpisodeBatch:
        """Return an epoch whose poses, noise and faults derive from `seed`."""
        self.reset_episode(seed)
        return self.simulation.create_episode_batch()

    def create_test_epoch(self, seed: int, fault_seed: int) -> SwarmEpisodeBatch:
        self.reset_episode(seed)
        set_fault_seeds(self.robots[None], [fault_seed])
        return self.simulation.create_episode_batch()

    def create_next_epoch(self, initial_seed: int) -> SwarmEpisodeBatch:
        if not self._has_epoch_state:
            self.reset_episode(initial_seed)
            self._has_epoch_state = True
        return self.simulation.create_episode_batch()

    def hearing(self, reach: float | None = None) -> np.ndarray:
        """Return the boolean range-and-bearing connectivity matrix [receiver, sender], for any `sensors` setting.

        `reach` overrides the communication range, in metres.
        """
        if not self.settings.robot_model.range_and_bearing:
            raise InputError("robot_model: has no [range_and_bearing], which `hearing` needs")
        device = create_range_and_bearing(
            self.simulation.create_sensor_setup("neighbors", slice(self.index, self.index + 1))
        )
        recorder = _ConnectivityRecorder(np.zeros((len(self.robots),) * 2, np.bool_))
        _record_connectivity(device._replace(communication_range=float(reach or device.communication_range)), recorder)
        return recorder.matrix

    def get_state_dict(self) -> dict[str, np.ndarray]:
        state = self._get_state_views()
        if self.simulation.task_seed is not None:
            state["task_seed"] = np.array(self.simulation.task_seed)
        return state

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        if self.settings.has_random_task:
            self.simulation.reset_tasks([int(state["task_seed"])], self.index)
        for key, array in self._get_state_views().items():
            array[...] = state[key].reshape(array.shape)
        limit = 1e4 * MAX_COORDINATE
        for key in ("robots.x", "robots.y", "robots.cos", "robots.sin", "objects.x", "objects.y"):
            if key in state and not (abs(state[key]) < limit).all():
                raise ValueError(f"checkpoint has {key} = {state[key]}, expected values within {limit}")
        self._has_epoch_state = True

    def _get_state_views(self) -> dict[str, np.ndarray]:
        robots, objects = self.robots, self.objects
        return {
            **{f"robots.{field}": robots[field] for field in ("x", "y", "cos", "sin")},
            "robots.placed": robots["placed"],
            "robots.noise": robots["rng_state"],
            "robots.flaw": robots["fault_seed"],
            **{f"objects.{field}": objects[field] for field in OBJECT.names or () if len(objects)},
            **self.simulation.task_state.get_persistent_views(self._task_memory),
        }

    def inherit_state(self, previous: PersistentTaskState, seed: int) -> None:
        """Copy the robots of the arena `previous`, at an epoch boundary.

        Poses that are invalid in this arena are resampled from `seed`. A different task starts in its initial state.
        The same task keeps its arrays, except arrays whose initial values depend on changed settings.
        The objects are placed anew if the task, the arena's objects or its obstacles differ. A task with the field
        `objects` then starts in its initial state, since its arrays may refer to the previous objects.
        """
        if not (isinstance(previous, SimulatedArena) and previous._has_epoch_state):
            return
        self._has_epoch_state = True
        simulation, previous_simulation = self.simulation, previous.simulation
        self.robots[STATE_FIELD_NAMES] = previous.robots[STATE_FIELD_NAMES]
        is_same_task = self.settings.name == previous.settings.name
        arena, previous_arena = self.settings.arena, previous.settings.arena
        keeps_objects = is_same_task and all(
            getattr(arena, key) == getattr(previous_arena, key) for key in _LAYOUT_KEYS
        )
        if keeps_objects or (is_same_task and not (len(previous.objects) and hasattr(previous.task, "objects"))):
            task_seed = previous_simulation.task_seed
            simulation.reset_tasks([seed if task_seed is None else task_seed], self.index)
            simulation.task_state.inherit_values(
                self._task_memory, previous_simulation.task_state, previous._task_memory
            )
        else:
            simulation.reset_tasks([seed], self.index)
            self.robots["placed"] = True
        if keeps_objects:
            self.objects[:] = previous.objects
        else:
            place_objects(arena, [seed], self.objects[None])
        if arena != previous_arena or (arena.movable_cylinders and not keeps_objects):
            self._resample_invalid_poses(seed)

    def _resample_invalid_poses(self, seed: int) -> None:
        model, arena, poses = self.settings.robot_model, self.settings.arena, get_poses(self.robots)
        is_invalid = find_invalid_poses(model, arena, poses, self.objects)
        moved_robots = self.robots[is_invalid]
        set_poses(moved_robots, resample_poses(model, arena, seed, poses, is_invalid, self.objects)[is_invalid])
        self.robots[is_invalid] = moved_robots


class _ConnectivityRecorder(NamedTuple):
    """A packet listener that marks each delivery in `matrix[receiver, sender]`."""

    matrix: np.ndarray

    def hear(self, robot: Record, packet: Record) -> None:
        self.matrix[robot.number, packet.sender] = True


@jit
def _record_connectivity(device: RangeAndBearing, recorder: _ConnectivityRecorder) -> None:
    update_grids(device, Chunk(0, 1, 0, len(recorder.matrix)))
    deliver_packets(device, 0, recorder)
