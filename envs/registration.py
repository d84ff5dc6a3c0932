"""Registration of the built-in tasks with Gymnasium."""

import gymnasium as gym

from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.envs.swarm.tasks import SWARM_TASKS


def get_env_id(task: str) -> str:
    """Return the Gymnasium id of the built-in `task`, such as "brinkbot/TwoRegions-v0" for "two-regions"."""
    return f"brinkbot/{task.title().replace('-', '')}-v0"


def register_envs() -> None:
    """Register a single and a vector environment for each built-in task."""
    for task in SWARM_TASKS:
        gym.register(
            get_env_id(task),
            entry_point="brinkbot.envs.swarm.gymnasium_env:FootbotEnv",
            vector_entry_point="brinkbot.envs.swarm.gymnasium_env:make_vector_env",
            kwargs={"task": task},
        )
    for task, definition in EPISODIC_TASKS.items():
        gym.register(
            get_env_id(task),
            entry_point="brinkbot.envs.episodic.gymnasium_env:TrialEnv",
            vector_entry_point="brinkbot.envs.episodic.gymnasium_env:TrialVectorEnv",
            max_episode_steps=definition.steps if definition.steps > 1 else None,
            kwargs={"task": task},
        )
