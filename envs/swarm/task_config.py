"""The `TaskConfig` of foot-bot tasks."""

import dataclasses
import functools
from typing import Any, ClassVar, cast

from brinkbot.core.channels import Channels
from brinkbot.envs.base import ReferencePolicy, TaskRuntime, get_reference_policy
from brinkbot.envs.rendering.state_recorder import SwarmStateRecorder
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.envs.swarm.pettingzoo_env import SwarmEnv
from brinkbot.envs.swarm.reference_policy import create_policy_adapter
from brinkbot.envs.swarm.simulation import SwarmSimulation
from brinkbot.plugins.fingerprints import compute_fingerprint
from brinkbot.plugins.registry import is_plugin_reference
from brinkbot.robots.phases import count_chunk_arenas

_PYBULLET_STEP_COST = 500  # In planar steps
_FALLBACK_PROXIMITY_NOISE = 0.03  # The amplitude that transfer conditions scale if `proximity_noise` is 0


class SwarmTaskConfig(SwarmConfig):
    """A foot-bot task as a component of a study's cell."""

    in_arena = True
    episode_name = "robot"
    seed_independent_settings = ("physics",)
    warmup_settings: ClassVar[dict[str, Any]] = {"robots": 2, "physics": "planar", "steps": 10}

    @functools.cached_property
    def channels(self) -> Channels:
        return self.create_interface().create_channels()

    @property
    def estimated_cost(self) -> int:
        return self.robots * self.steps * (1 if self.physics == "planar" else _PYBULLET_STEP_COST)

    @property
    def batch_size(self) -> int:
        return count_chunk_arenas(self.robots) if self.physics == "planar" and not self.has_random_task else 1

    @property
    def least_score(self) -> float:
        return float(self.definition.least_score)

    def create_runtime(self) -> TaskRuntime:
        return self._create_arena_runtime(SimulatedArena(SwarmSimulation(self)))

    def create_batched_runtime(self, arena_count: int, *, is_concurrent: bool) -> tuple[TaskRuntime, list[TaskRuntime]]:
        simulation = SwarmSimulation(self, arena_count, is_concurrent=is_concurrent)
        views = [self._create_arena_runtime(SimulatedArena(simulation, index)) for index in range(arena_count)]
        return dataclasses.replace(views[0], trials=arena_count * self.robots), views

    def _create_arena_runtime(self, arena: SimulatedArena) -> TaskRuntime:
        simulation = arena.simulation

        def create_reference_policy() -> ReferencePolicy | None:
            policy = get_reference_policy(arena.task)
            return None if policy is None else create_policy_adapter(policy, self, simulation.interface)

        return TaskRuntime(
            self.channels,
            self.robots,
            self.steps,
            arena.create_episode_batch,
            compiled=self.physics == "planar",
            measures=self.measures,
            get_policy=create_reference_policy,
            world=arena,
            persistent_state=arena,
            close=simulation.release_physics,
            # Without a reference model, a task may read the controller's sensors, so none can be skipped.
            select_inputs=simulation.select_inputs if self.has_reference_model and self.physics == "planar" else None,
        )

    def create_state_recorder(self, runtime: TaskRuntime, episode_batch: Any) -> SwarmStateRecorder:
        return SwarmStateRecorder(cast(SimulatedArena, runtime.world))

    def get_transfer_conditions(self) -> list[dict[str, Any]]:
        """Return overrides with higher sensor noise, higher wheel noise, other swarm sizes, and the other engine."""
        conditions: list[dict[str, Any]] = []
        if "proximity" in self.active_sensors:
            enable_noise = {} if self.noise else {"noise": True}
            amplitude = self.proximity_noise or _FALLBACK_PROXIMITY_NOISE
            for factor in (2, 4):
                conditions.append(enable_noise | {"proximity_noise": min(1, round(amplitude * factor, 6))})
        conditions += [{"wheel_noise": min(1, round(self.wheel_noise + increment, 6))} for increment in (0.1, 0.3)]
        robot_counts = {1, self.robots // 2, 2 * self.robots} - {0, self.robots}
        conditions += [{"robots": robot_count} for robot_count in sorted(robot_counts)]
        conditions.append({"physics": "pybullet" if self.physics == "planar" else "planar"})
        return conditions

    def make_env(self, **changes: Any) -> SwarmEnv:
        flat = self.observation == "raw" or self.action == "continuous"
        # Defaults are omitted, since they can depend on `changes`, but an environment has another default `physics`.
        settings = self.get_explicit_settings() | {"physics": self.physics, "flat": flat}
        task = {"task": self.parameters} if self.parameters else {"name": self.name, "definition": self.definition}
        return SwarmEnv(**task, plugins=self.plugins, **settings | changes)

    def compute_fingerprint(self) -> str:
        if not is_plugin_reference(self.name):
            return ""
        return compute_fingerprint(tuple(self.create_task(self.robots)))  # type: ignore[arg-type]
